// `useDefineForClassFields: false`: a field is an assignment in the constructor, and nothing if it has no value.
// Babel's own plugin for this would also turn private members into WeakMaps, which no copy could follow.
import type * as Babel from '@babel/core';
import { require } from '../libraries.ts';
import { keyOf } from './keys.ts';

export function assignedFields({ types: t }: typeof Babel): Babel.PluginObj {
  const { injectInitialization } = require('@babel/helper-create-class-features-plugin');
  const assign = (key: Babel.types.Expression | Babel.types.PrivateName, value: Babel.types.Expression) => {
    const name = t.isStringLiteral(key) && t.isValidIdentifier(key.value, false) ? t.identifier(key.value) : undefined;
    const target = t.memberExpression(t.thisExpression(), name ?? key, !name && !t.isPrivateName(key));
    return t.expressionStatement(t.assignmentExpression('=', target, value));
  };

  function lowerClass(path: Babel.NodePath<Babel.types.Class>): void {
    const { body } = path.node;
    // A standard decorator needs its field, and the fields must keep their order.
    if (
      body.body.some(
        (member) => t.isClassAccessorProperty(member) || (t.isProperty(member) && member.decorators?.length),
      )
    )
      return;
    const assignments: Babel.types.Statement[] = [];
    body.body = body.body.flatMap((member): typeof body.body => {
      if (t.isClassPrivateProperty(member) && member.value && !member.static) {
        assignments.push(assign(t.cloneNode(member.key), member.value));
        member.value = null;
      }
      // An assigned static would count as state, which a process cannot have.
      if (!t.isClassProperty(member) || (member.static && member.value)) return [member];
      if (member.value) assignments.push(assign(keyOf(t, member, path), member.value));
      return t.isAssignmentExpression(member.key) ? [t.staticBlock([t.expressionStatement(member.key)])] : [];
    });
    const ownConstructor = path.get('body.body').find((member) => member.isClassMethod({ kind: 'constructor' }));
    injectInitialization(path, ownConstructor, assignments);
  }

  return {
    visitor: {
      // Before TypeScript's plugin, which then puts the parameter properties first.
      Program(program, { file }) {
        if (/\bclass\b/.test(file.code)) program.traverse({ Class: { exit: lowerClass } });
      },
    },
  };
}
