#include "waste/fields.h"

#include "profile/packing.h"
#include "support/text.h"

#include <string.h>

enum {
  LEAST_OBJECTS = 100,  // Fewer may agree by chance.
  LEAD_PERCENT = 90,    // The vote's lead for a value that 95% of the objects have.
  MOST_STRUCTS = 16384, // Each takes 4 KiB.
  WORD = sizeof(uint64_t),
};

struct member {
  const struct field *field;
  uint64_t offset;
  bool is_examined;
  uint64_t winner, lead; // The vote. The value 0 stands for zero or empty.
};

// One change, as the set of members that it drops, and the bytes that each object loses by it.
struct change {
  uint64_t members, bytes;
  const char *names;
  bool is_empty;
};

// All that is known about one of the program's structs.
struct examined_struct {
  const struct type *type;
  size_t member_count, visited;
  bool is_complete; // `members` has all of them.
  struct member members[MOST_FIELDS];
  uint64_t objects;

  // The result of the vote.
  bool is_decided;
  uint64_t constants;           // A bit for each member.
  uint64_t padding, least_size; // What reordering saves, and the size with every change.
  const char *order;
  size_t change_count;
  struct change changes[MOST_FIELDS + 1];
};

struct field_votes {
  GHashTable *structs;          // From a type to its examined_struct.
  struct examined_struct *last; // Neighbours often have one type. May be NULL.
};

// Where a block's structs lie. Each is at `offset` within an element.
struct objects {
  struct examined_struct *of;
  const struct type *element;
  uintptr_t start;
  uint64_t offset, count, room;
};

struct field_votes *field_votes_new(void) {
  struct field_votes *self = g_new0(struct field_votes, 1);
  self->structs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  return self;
}

void field_votes_free(struct field_votes *self) {
  g_hash_table_unref(self->structs);
  g_free(self);
}

// A lock is nearly always free, and is needed all the same.
static bool is_lock(const struct type *type) {
  return strstr(type->template_name, "mutex") ||
         strstr(type->template_name, "condition_variable") ||
         g_str_has_prefix(type->template_name, "std::atomic") ||
         g_str_has_prefix(type->template_name, "pthread_");
}

// Lists the members of the struct, or of its base at `offset`.
static void list_members(struct examined_struct *self, const struct type *type, uint64_t offset) {
  self->is_complete &= !type->is_opaque && !type->has_virtual_base;
  FOR_EACH_FIELD(field, type) {
    if (self->member_count == MOST_FIELDS || ++self->visited > 4 * MOST_FIELDS) {
      self->is_complete = false;
      return;
    }
    if (field->is_base)
      list_members(self, field->type, offset + field->offset);
    else
      self->members[self->member_count++] = (struct member){
          field, offset + field->offset,
          .is_examined =
              field->name && !field->is_vtable_pointer && !field->bit_size && field->type->size &&
              !type->library && !is_lock(field->type) &&
              field->type->size <= mp_excess(self->type->size, offset + field->offset) &&
              !(type->has_flexible_array && field == &type->fields[type->field_count - 1])};
  }
}

// Finds the block's objects of a struct that the program defines. In a map they are the values.
static bool find_objects(struct field_votes *self, const struct examined_block *block,
                         struct objects *found) {
  const struct type *element = block->typed.element, *type = element;
  uint64_t offset = 0;
  if (!element || element->kind != TYPE_STRUCT || !element->size || element->size > LARGEST_PIECE)
    return false;
  if (element->library && g_str_equal(element->template_name, "std::pair")) {
    const struct field *second = type_find_field(element, "second", &offset);
    type =
        second && second->type->size <= mp_excess(element->size, offset) ? second->type : element;
  }
  if (type->kind != TYPE_STRUCT || type->library || type->is_opaque)
    return false;
  struct examined_struct *known = self->last && self->last->type == type
                                      ? self->last
                                      : g_hash_table_lookup(self->structs, type);
  if (!known && g_hash_table_size(self->structs) < MOST_STRUCTS) {
    known = g_new0(struct examined_struct, 1);
    known->type = type;
    known->is_complete = true;
    list_members(known, type, 0);
    g_hash_table_insert(self->structs, (void *)type, known);
  }
  self->last = known;
  const uint64_t fitting = mp_excess(block->size, block->typed.offset) / element->size,
                 room = is_array(block) ? fitting : MIN(fitting, 1);
  *found = (struct objects){
      known, element, block->address + block->typed.offset, offset, MIN(block->typed.count, room),
      room};
  return known && room;
}

// The value of a std::string that is empty or has its text inside. A longer one differs from all
// others by its pointer, and shows among the duplicates instead.
static uint64_t value_of_string(uint64_t key, const struct type *type, const uint8_t *bytes) {
  enum { GNU_SIZE = 4 * WORD, GNU_TEXT = 2 * WORD, LLVM_SIZE = 3 * WORD };
  const struct type *character = type_argument(type, 0);
  const uint64_t width = character && character->size ? character->size : 1;
  uint64_t words[GNU_SIZE / WORD] = {0};
  memcpy(words, bytes, MIN(type->size, sizeof words));
  if (type->library == LIBRARY_LIBSTDCXX && type->size == GNU_SIZE && words[1] < GNU_TEXT / width)
    return words[1] ? hash_bytes(key, bytes + GNU_TEXT, words[1] * width) : 0;
  if (type->library == LIBRARY_LIBCXX && type->size == LLVM_SIZE && !(*bytes & 1) &&
      (*bytes / 2u + 1) * width < LLVM_SIZE)
    return *bytes ? hash_bytes(key, bytes + width, *bytes / 2u * width) : 0;
  return hash_bytes(key, bytes, type->size);
}

// Whether this is a standard list, tree or hash table without nodes. Its words are then pointers to
// itself, counts of at most 1, and the default load factor.
static bool is_empty_of_nodes(const struct type *type, const uint8_t *bytes, uintptr_t address) {
  enum { FLOAT_ONE = 0x3f800000 };
  const char *name = type->template_name;
  for (uint64_t at = 0, word; at + WORD <= type->size; at += WORD) {
    memcpy(&word, bytes + at, WORD);
    if (word > 1 && word != FLOAT_ONE && word - address >= type->size)
      return false;
  }
  return !type->is_pointer_free &&
         (g_str_has_suffix(name, "map") || g_str_has_suffix(name, "set") ||
          g_str_has_suffix(name, "list"));
}

// Returns a number that is equal for equal values of a member, which lies at `address`.
static uint64_t value_of(uint64_t key, const struct type *type, const uint8_t *bytes,
                         uintptr_t address) {
  uint64_t word = 0;
  if (type->size <= WORD) {
    memcpy(&word, bytes, type->size);
    return word;
  }
  if (type->library && g_str_equal(type->template_name, "std::basic_string"))
    return value_of_string(key, type, bytes);
  if (type->library && is_empty_of_nodes(type, bytes, address))
    return 0;
  return is_all_zeros(bytes, type->size) ? 0 : hash_bytes(key, bytes, type->size);
}

// Calls `visit` with the values of the `wanted` members in each object that can be read.
static void visit_objects(struct content_reader *reader, const struct objects *objects,
                          uint64_t wanted, void (*visit)(void *context, const uint64_t *values),
                          void *context) {
  const uint64_t size = objects->element->size, in_piece = LARGEST_PIECE / size;
  uint64_t values[MOST_FIELDS];
  for (uint64_t first = 0; first < objects->count; first += in_piece) {
    const struct mp_range piece = {objects->start + first * size,
                                   MIN(in_piece, objects->count - first) * size};
    const uint8_t *bytes = read_contents_of(reader, piece, objects->element);
    if (!bytes)
      return;
    for (size_t at = objects->offset; at < piece.size; at += size) {
      for (size_t index = 0; index < objects->of->member_count; index++) {
        const struct member *member = &objects->of->members[index];
        values[index] =
            (wanted >> index & 1) && member->is_examined
                ? value_of(reader->key, member->field->type, bytes + at + member->offset,
                           piece.start + at + member->offset)
                : 0;
      }
      visit(context, values);
    }
  }
}

static void vote(void *context, const uint64_t *values) {
  struct examined_struct *self = context;
  self->objects++;
  for (size_t index = 0; index < self->member_count; index++) {
    struct member *member = &self->members[index];
    member->winner = member->lead ? member->winner : values[index];
    member->lead += member->winner == values[index] ? 1 : UINT64_MAX;
  }
}

void field_votes_add(struct field_votes *self, struct content_reader *reader,
                     const struct examined_block *block) {
  struct objects objects;
  if (find_objects(self, block, &objects))
    visit_objects(reader, &objects, UINT64_MAX, vote, objects.of);
}

// Returns the struct's size without the `dropped` members. The others keep their order, unless
// `is_packed`, which leaves no hole between them. Members that share bytes, as bit-fields do, stay
// together.
static uint64_t size_without(const struct examined_struct *self, uint64_t dropped, bool is_packed) {
  uint64_t size = 0, alignment = 1, old_end = 0, natural_alignment = 1;
  for (size_t index = 0; index < self->member_count; index++) {
    const struct member *member = &self->members[index];
    const struct field *field = member->field;
    const uint64_t own = MAX(MIN(field->alignment, self->type->alignment), 1),
                   end = member->offset +
                         (field->bit_size
                              ? (field->first_bit + field->bit_size + CHAR_BIT - 1u) / CHAR_BIT
                              : field->type->size);
    natural_alignment = MAX(natural_alignment, own);
    if (!(dropped >> index & 1)) {
      const bool is_aligned = !is_packed && member->offset >= old_end && !(member->offset % own);
      size = (is_aligned ? (size + own - 1) / own * own : size) +
             mp_excess(end, MAX(member->offset, old_end));
      alignment = MAX(alignment, own);
    }
    old_end = MAX(old_end, end);
  }
  if (self->type->alignment > natural_alignment) // The struct has an alignas() of its own.
    alignment = self->type->alignment;
  if (!self->is_complete) // Unknown members follow, and move only by whole steps.
    return self->type->size -
           MIN(mp_excess(old_end, size) / MAX(self->type->alignment, 1) * self->type->alignment,
               self->type->size);
  return MIN((MAX(size, 1) + alignment - 1) / alignment * alignment, self->type->size);
}

// Adds the change that drops these members, and returns true, if it makes the struct smaller.
static bool add_change(struct examined_struct *self, uint64_t members) {
  const uint64_t bytes =
      mp_excess(size_without(self, 0, false), size_without(self, members, false));
  if (!bytes)
    return false;
  g_autoptr(GString) names = g_string_new(NULL);
  bool is_empty = true;
  for (size_t index = 0; index < self->member_count; index++) {
    if (!(members >> index & 1))
      continue;
    g_string_append_printf(names, "%s%s", names->len ? ", " : "", self->members[index].field->name);
    is_empty &= !self->members[index].winner;
  }
  self->changes[self->change_count++] =
      (struct change){members, bytes, printable_interned(names->str), is_empty};
  return true;
}

// Whether the member looks like the common header of a family of C structs. It is the same in all
// objects because it tells their kind, so it cannot be removed.
static bool is_header(const struct member *member) {
  const struct type *type = member->field->type;
  return !member->offset && member->winner && type->kind == TYPE_STRUCT && !type->library;
}

// Ends the vote. Each constant member is a change of its own if that saves anything in a block like
// `first`. The rest of them are one change together.
static void decide(struct examined_struct *self, const struct examined_block *first) {
  uint64_t rest = 0;
  self->is_decided = true;
  for (size_t index = 0; index < self->member_count && self->objects >= LEAST_OBJECTS; index++) {
    const uint64_t bit = (uint64_t)1 << index;
    if (!self->members[index].is_examined || is_header(&self->members[index]) ||
        self->members[index].lead * 100 < self->objects * LEAD_PERCENT)
      continue;
    self->constants |= bit;
    const uint64_t bytes = mp_excess(size_without(self, 0, false), size_without(self, bit, false));
    if ((!is_array(first) && !saving_of(first, bytes)) || !add_change(self, bit))
      rest |= bit;
  }
  if (rest)
    add_change(self, rest);
  self->padding =
      mp_excess(self->type->size, layout_reordered_size(type_layout(self->type), &self->order));
  self->least_size = self->padding && !self->constants
                         ? self->type->size - self->padding
                         : size_without(self, self->constants, self->padding);
}

// The second pass's counts for one block.
struct counting {
  const struct examined_struct *of;
  uint64_t objects, agreeing[MOST_FIELDS + 1]; // By change.
};

static void count_agreeing(void *context, const uint64_t *values) {
  struct counting *self = context;
  uint64_t differing = 0;
  for (size_t index = 0; index < self->of->member_count; index++)
    differing |= (uint64_t)(values[index] != self->of->members[index].winner) << index;
  self->objects++;
  for (size_t index = 0; index < self->of->change_count; index++)
    self->agreeing[index] += !(differing & self->of->changes[index].members);
}

// An object with another value must keep that somewhere, so it counts as saving nothing. The unused
// elements of an array shrink too.
void find_shrinkings(struct field_votes *self, struct content_reader *reader,
                     const struct examined_block *block, struct shrinkings *found) {
  struct objects objects;
  found->count = found->joint_bytes = 0;
  if (!find_objects(self, block, &objects))
    return;
  struct examined_struct *of = objects.of;
  if (!of->is_decided)
    decide(of, block);
  found->joint_bytes = (of->type->size - of->least_size) * objects.room;
  if (of->padding)
    found->list[found->count++] =
        (struct shrinking){MEMPROF_WASTE_PADDING,      of->type->name, of->order,   false,
                           of->padding * objects.room, objects.room,   objects.room};
  if (!of->change_count)
    return;
  struct counting counting = {.of = of};
  visit_objects(reader, &objects, of->constants, count_agreeing, &counting);
  for (size_t index = 0; index < of->change_count; index++) {
    const struct change *change = &of->changes[index];
    const uint64_t others = counting.objects - counting.agreeing[index];
    found->list[found->count++] = (struct shrinking){MEMPROF_WASTE_CONSTANT_FIELD,
                                                     of->type->name,
                                                     change->names,
                                                     change->is_empty,
                                                     change->bytes * (objects.room - others),
                                                     counting.agreeing[index],
                                                     counting.objects};
  }
}
