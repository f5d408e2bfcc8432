// Matches the names of functions as `--function` does; see analysis/sites/patterns.c.
/* exported functionMatcher */

/**
 * A name whose angle brackets do not balance, such as operator<, is returned whole.
 * @param {string} name
 */
function withoutTemplateArguments(name) {
  let bare = '', depth = 0;
  for (const character of name) {
    depth += Number(character === '<');
    if (!depth) bare += character;
    depth -= Number(character === '>');
    if (depth < 0) break;
  }
  return depth ? name : bare;
}

/**
 * A pattern matches a whole name, or what follows a slash or colon in it.
 * @param {string} pattern
 */
function expressionOf(pattern) {
  return new RegExp(`(^|[/:])${pattern.replace(/[.+^${}()|[\]\\]/g, '\\$&').replace(/\*+/g, '.*').replace(/\?/g, '.')}$`, 'u');
}

/** @param {string} pattern @returns {(name: string) => boolean} */
function functionMatcher(pattern) {
  const whole = expressionOf(pattern), bare = expressionOf(withoutTemplateArguments(pattern));
  return (name) => whole.test(name) || (name.includes('<') && bare.test(withoutTemplateArguments(name)));
}
