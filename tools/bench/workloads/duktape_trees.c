// duktape_trees [ROUNDS]: builds and walks trees of objects in the Duktape JavaScript engine.

#include <duktape.h>
#include <stdio.h>
#include <stdlib.h>

static const char script[] =
    "(function (rounds) {"
    "  function make(depth) {"
    "    return depth ? {left: make(depth - 1), right: make(depth - 1), name: 'n' + depth} : {};"
    "  }"
    "  function count(tree) { return tree.left ? 1 + count(tree.left) + count(tree.right) : 1; }"
    "  var kept = make(14), total = 0;"
    "  for (var round = 0; round < rounds; round++)"
    "    total += count(make(11)) + JSON.parse(JSON.stringify(make(7))).name.length;"
    "  return total + count(kept);"
    "})";

int main(int count, char **arguments) {
  duk_context *context = duk_create_heap_default();
  duk_eval_string(context, script);
  duk_push_int(context, count > 1 ? (int)strtol(arguments[1], NULL, 10) : 120);
  duk_call(context, 1);
  printf("%d\n", duk_get_int(context, -1));
  duk_destroy_heap(context);
  return 0;
}
