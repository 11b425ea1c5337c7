import type * as Babel from '@babel/core';

export type Member = Babel.types.ClassMethod | Babel.types.ClassProperty;

/** An expression for a member's key, to be used after the class is defined. A computed key is evaluated only once. */
export function keyOf(
  t: typeof Babel.types,
  member: Member,
  owner: Babel.NodePath<Babel.types.Class>,
): Babel.types.Expression {
  const { key, computed } = member;
  if (!computed && t.isIdentifier(key)) return t.stringLiteral(key.name);
  if (t.isStringLiteral(key) || t.isNumericLiteral(key)) return t.cloneNode(key);
  const id = owner.parentPath.scope.generateDeclaredUidIdentifier('key');
  member.key = t.assignmentExpression('=', id, key);
  return t.cloneNode(id);
}
