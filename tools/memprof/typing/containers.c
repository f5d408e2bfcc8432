#include "typing/containers.h"

#include <string.h>

enum { WORD = sizeof(uint64_t) };
// The libraries wrap a container's members in fewer structs than this.
enum { MEMBER_DEPTH = 8, MEMBER_STEPS = 256 };
#define LARGEST_COUNT (UINT64_C(1) << 40) // A block has no more bytes.

// clang-format off
static const struct known_template {
  const char *name;
  enum container_kind kind;
  const char *members[2]; // In libstdc++ and in libc++. NULL if the members start at offset 0.
  unsigned map_allocator; // For a map, the place of the allocator among its arguments.
} templates[] = {
    {"basic_string",       CONTAINER_STRING,         {NULL, NULL},                      0},
    {"vector",             CONTAINER_VECTOR,         {"_M_start", "__begin_"},          0},
    {"deque",              CONTAINER_DEQUE,          {"_M_map", "__map_"},              0},
    {"list",               CONTAINER_LIST,           {"_M_node", "__end_"},             0},
    {"forward_list",       CONTAINER_FORWARD_LIST,   {"_M_head", "__before_begin_"},    0},
    {"set",                CONTAINER_TREE,           {"_M_header", "__begin_node_"},    0},
    {"multiset",           CONTAINER_TREE,           {"_M_header", "__begin_node_"},    0},
    {"map",                CONTAINER_TREE,           {"_M_header", "__begin_node_"},    3},
    {"multimap",           CONTAINER_TREE,           {"_M_header", "__begin_node_"},    3},
    {"unordered_set",      CONTAINER_HASH_TABLE,     {"_M_buckets", "__bucket_list_"},  0},
    {"unordered_multiset", CONTAINER_HASH_TABLE,     {"_M_buckets", "__bucket_list_"},  0},
    {"unordered_map",      CONTAINER_HASH_TABLE,     {"_M_buckets", "__bucket_list_"},  4},
    {"unordered_multimap", CONTAINER_HASH_TABLE,     {"_M_buckets", "__bucket_list_"},  4},
    {"unique_ptr",         CONTAINER_UNIQUE_POINTER, {NULL, NULL},                      0},
    {"shared_ptr",         CONTAINER_SHARED_POINTER, {NULL, NULL},                      0},
    {"weak_ptr",           CONTAINER_WEAK_POINTER,   {NULL, NULL},                      0},
    {"optional",           CONTAINER_OPTIONAL,       {"_M_engaged", "__engaged_"},      0},
    {"variant",            CONTAINER_VARIANT,        {"_M_index", "__index"},           0},
};
// clang-format on

// Finds a member in the library's own structs within `type`, the nearest to the outside first. Adds
// its offset to `*offset`.
static const struct field *find_member(const struct type *type, const char *name, uint64_t *offset,
                                       int depth, int *steps) {
  const struct field *found = type_find_field(type, name, offset);
  FOR_EACH_FIELD(field, type) {
    uint64_t inner = *offset + field->offset;
    if (!found && depth < MEMBER_DEPTH && field->type->library &&
        field->type->kind == TYPE_STRUCT && strstr(field->type->template_name, "::_") &&
        ++*steps < MEMBER_STEPS &&
        (found = find_member(field->type, name, &inner, depth + 1, steps)))
      *offset = inner;
  }
  return found;
}

// A map's std::pair<const K, V>. clang may leave the allocator a declaration, without arguments.
static const struct type *pair_of_map(struct type_db *db, const struct type *map, unsigned place) {
  const struct type *allocator = type_argument(map, place), *key = type_argument(map, 0),
                    *value = type_argument(map, 1),
                    *pair = allocator ? type_argument(allocator, 0) : NULL;
  if (pair || (pair = type_nested(map, "value_type")) || !key || !value)
    return pair;
  g_autofree char *name = g_strdup_printf(key->kind == TYPE_POINTER ? "std::pair<%sconst, %s>"
                                                                    : "std::pair<const %s, %s>",
                                          key->name, value->name);
  return type_db_find(db, NULL, g_intern_string(name));
}

// Fills in the layout of a node, if the container has any.
static void describe_nodes(struct container *self) {
  enum memprof_type_form form = MEMPROF_FORM_LIST_NODE;
  uint64_t header = WORD;
  self->link_count = 1;
  if (self->kind == CONTAINER_LIST) { // libc++ has `prev` first.
    header = 2 * WORD;
    self->first_link = self->is_libcxx;
  } else if (self->kind == CONTAINER_TREE) { // libc++ has its colour last, in one byte.
    form = MEMPROF_FORM_TREE_NODE;
    header = self->is_libcxx ? 3 * WORD + 1 : 4 * WORD;
    self->first_link = self->is_libcxx ? 0 : 2;
    self->link_count = 2;
  } else if (self->kind == CONTAINER_HASH_TABLE) { // libc++ has the hash before the element.
    form = MEMPROF_FORM_HASH_NODE;
    header = self->is_libcxx ? 2 * WORD : WORD;
    self->may_cache_hash = !self->is_libcxx;
  } else if (self->kind != CONTAINER_FORWARD_LIST) {
    return;
  }
  const uint64_t alignment = MAX(self->element->alignment, 1);
  self->element_offset = mp_round_up(header, alignment);
  self->node_size = mp_round_up(self->element_offset + self->element->size, MAX(alignment, WORD));
  self->node = block_type_of(form, type_layout(self->element), self->element_offset);
}

// Whether a type without named members has the layout that container_read() assumes. A custom
// deleter need not free a whole block.
static bool has_usual_layout(const struct container *self) {
  const struct type *type = self->type, *deleter;
  switch (self->kind) {
  case CONTAINER_STRING:
    return type->is_opaque && type->size == (self->is_libcxx ? 3 * WORD : 4 * WORD);
  case CONTAINER_UNIQUE_POINTER:
    return type->size == WORD && (deleter = type_argument(type, 1)) &&
           g_str_equal(deleter->template_name, "std::default_delete");
  default:
    return type->size == 2 * WORD;
  }
}

bool container_describe(struct type_db *db, const struct type *type, struct container *self) {
  if (!type->library || !g_str_has_prefix(type->template_name, "std::"))
    return false;
  const struct known_template *known = templates;
  while (!g_str_equal(known->name, type->template_name + strlen("std::")))
    if (++known == templates + G_N_ELEMENTS(templates))
      return false;
  *self = (struct container){known->kind, type, .is_libcxx = type->library == LIBRARY_LIBCXX};
  const char *name = known->members[self->is_libcxx];
  const struct field *member = name ? find_member(type, name, &self->start, 0, &(int){0}) : NULL;
  if (name ? !member : !has_usual_layout(self))
    return false;
  self->start_size = member ? member->type->size : 0;
  if (self->kind == CONTAINER_VARIANT)
    return true;
  self->element =
      known->map_allocator ? pair_of_map(db, type, known->map_allocator) : type_argument(type, 0);
  if (self->kind >= CONTAINER_UNIQUE_POINTER && self->kind <= CONTAINER_WEAK_POINTER)
    return self->element || self->kind != CONTAINER_UNIQUE_POINTER;
  // std::vector<bool> has words of bits, to which an ordinary pointer leads.
  if (!self->element || !self->element->size || self->element->size > LARGEST_COUNT ||
      (self->kind == CONTAINER_VECTOR && g_str_equal(self->element->name, "bool")))
    return false;
  describe_nodes(self);
  return true;
}

// The container that is being read, and its first words.
struct reading {
  const struct container *container;
  struct object_reader *reader;
  uint64_t start;
  struct container_contents *contents;
};

static uint64_t word_at(const struct reading *self, unsigned index) {
  return read_pointer(self->reader, self->start + (uint64_t)index * WORD);
}

// libstdc++ has the pointer, the size, and the capacity or the characters. libc++ has the allocated
// length with a flag in its low bit, the size and the pointer; or the size in one byte.
static bool read_string(const struct reading *self) {
  struct container_contents *out = self->contents;
  const uint64_t letter = self->container->element->size, first = word_at(self, 0);
  const bool is_libcxx = self->container->is_libcxx,
             is_inline = is_libcxx ? !(first & 1) : first == self->start + 2 * WORD;
  out->size = is_libcxx && is_inline ? (first & UINT8_MAX) >> 1 : word_at(self, 1);
  if (is_inline) {
    out->capacity = mp_excess((is_libcxx ? 3 * WORD - 1 : 2 * WORD) / letter, 1);
    return out->size <= out->capacity;
  }
  out->capacity = is_libcxx ? first - 2 : word_at(self, 2);
  out->storage =
      (struct mp_range){is_libcxx ? word_at(self, 2) : first, (out->capacity + 1) * letter};
  return out->storage.start && out->size <= out->capacity && out->capacity < LARGEST_COUNT;
}

// Both libraries have three pointers: to the start, past the last element, and past the storage.
static bool read_vector(const struct reading *self) {
  struct container_contents *out = self->contents;
  const uint64_t begin = word_at(self, 0), end = word_at(self, 1), limit = word_at(self, 2),
                 size = self->container->element->size;
  out->storage = (struct mp_range){begin, limit - begin};
  out->size = (end - begin) / size;
  out->capacity = (limit - begin) / size;
  return begin <= end && end <= limit && (begin || !limit) && !((end - begin) % size) &&
         !((limit - begin) % size);
}

// libstdc++ has the map and its length, and two iterators of four words: the element, the start and
// the end of its chunk, and its place in the map. libc++ has four pointers into the map, the index
// of the first element, and the size.
static bool read_deque(const struct reading *self) {
  struct container_contents *out = self->contents;
  const uint64_t size = self->container->element->size, map = word_at(self, 0);
  if (self->container->is_libcxx) {
    out->chunk_length = size < 256 ? 4096 / size : 16;
    out->storage = (struct mp_range){map, word_at(self, 3) - map};
    out->chunks = (struct mp_range){word_at(self, 1), word_at(self, 2) - word_at(self, 1)};
    out->skipped = word_at(self, 4);
    out->size = word_at(self, 5);
  } else if (map) {
    out->chunk_length = size < 512 ? 512 / size : 1;
    out->storage = (struct mp_range){map, word_at(self, 1) * WORD};
    out->chunks = (struct mp_range){word_at(self, 5), word_at(self, 9) - word_at(self, 5) + WORD};
    out->skipped = (word_at(self, 2) - word_at(self, 3)) / size;
    out->size = (out->chunks.size / WORD - 1) * out->chunk_length - out->skipped +
                (word_at(self, 6) - word_at(self, 7)) / size;
  }
  out->capacity = out->chunks.size / WORD * out->chunk_length;
  return out->storage.size < LARGEST_COUNT && out->chunks.size <= out->storage.size &&
         out->chunks.start - map <= out->storage.size - out->chunks.size &&
         out->skipped <= out->capacity && out->size <= out->capacity - out->skipped;
}

// The list is circular, and its first two words are the links of a sentinel node.
static bool read_list(const struct reading *self) {
  struct container_contents *out = self->contents;
  const unsigned next = self->container->first_link, previous = !next;
  const uint64_t first = word_at(self, next);
  out->size = out->capacity = word_at(self, 2);
  out->first = first == self->start ? 0 : first;
  return read_pointer(self->reader, first + (uint64_t)previous * WORD) == self->start;
}

// The root's parent is a header inside the container. libstdc++'s has a colour, the root, the two
// outermost nodes and the size. libc++ has the first node, the header with the root, and the size.
static bool read_tree(const struct reading *self) {
  struct container_contents *out = self->contents;
  const bool is_libcxx = self->container->is_libcxx;
  const uint64_t header = self->start + (is_libcxx ? WORD : 0);
  out->first = word_at(self, 1);
  out->size = out->capacity = word_at(self, is_libcxx ? 2 : 4);
  return out->first
             ? read_pointer(self->reader, out->first + (is_libcxx ? 2 * WORD : WORD)) == header
             : word_at(self, is_libcxx ? 0 : 2) == header;
}

// Both libraries have the buckets, their number, the first node and the size. libstdc++ keeps a
// single bucket inside the container.
static bool read_hash_table(const struct reading *self) {
  struct container_contents *out = self->contents;
  const uint64_t buckets = word_at(self, 0);
  out->capacity = word_at(self, 1);
  out->first = word_at(self, 2);
  out->size = word_at(self, 3);
  if (buckets - self->start >= self->container->type->size)
    out->storage = (struct mp_range){buckets, out->capacity * WORD};
  return !buckets == !out->capacity && (buckets || self->container->is_libcxx) &&
         out->capacity < LARGEST_COUNT && out->size < LARGEST_COUNT;
}

// Reads the flag of an optional, or the index of a variant. A variant may also have no value.
static bool read_choice(const struct reading *self) {
  const struct container *container = self->container;
  const uint64_t choice = read_number(self->reader, self->start, container->start_size);
  if (container->kind == CONTAINER_VARIANT) {
    self->contents->engaged = type_argument(container->type, (unsigned)choice);
    return true;
  }
  self->contents->engaged = choice == 1 ? container->element : NULL;
  return choice <= 1;
}

bool container_read(const struct container *container, struct object_reader *reader,
                    uint64_t address, struct container_contents *contents) {
  const struct reading self = {container, reader, address + container->start, contents};
  *contents = (struct container_contents){.size = 0};
  switch (container->kind) {
  case CONTAINER_STRING:
    return read_string(&self);
  case CONTAINER_VECTOR:
    return read_vector(&self);
  case CONTAINER_DEQUE:
    return read_deque(&self);
  case CONTAINER_LIST:
    return read_list(&self);
  case CONTAINER_TREE:
    return read_tree(&self);
  case CONTAINER_HASH_TABLE:
    return read_hash_table(&self);
  case CONTAINER_OPTIONAL:
  case CONTAINER_VARIANT:
    return read_choice(&self);
  case CONTAINER_SHARED_POINTER:
  case CONTAINER_WEAK_POINTER:
    contents->counts = word_at(&self, 1);
    contents->first = container->kind == CONTAINER_SHARED_POINTER ? word_at(&self, 0) : 0;
    return !(contents->counts % WORD);
  default:
    contents->first = word_at(&self, 0);
    return true;
  }
}

// The block begins with a vtable pointer and two counts: ints in libstdc++, and longs in libc++.
uint64_t shared_object_offset(bool is_libcxx, const struct type *element) {
  return mp_round_up(is_libcxx ? 3 * WORD : 2 * WORD, MAX(element->alignment, 1));
}

// libc++ counts the owners from -1.
bool is_shared_object_alive(bool is_libcxx, struct object_reader *reader, uint64_t block) {
  return (int32_t)read_number(reader, block + WORD, sizeof(int32_t)) >= !is_libcxx;
}
