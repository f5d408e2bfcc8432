-- Builds trees of tables, and strings.

local function make(depth)
  if depth == 0 then return {} end
  return {left = make(depth - 1), right = make(depth - 1), name = "node " .. depth}
end

local function count(tree)
  return tree.left and 1 + count(tree.left) + count(tree.right) or 1
end

local kept, total = make(16), 0
for round = 1, 100 do
  local words = {}
  for number = 1, 2000 do words[number] = ("word %d"):format(number * round) end
  total = total + count(make(12)) + #table.concat(words, " ")
end
print(total + count(kept))
