// `experimentalDecorators`, as tsc emits them: calls after the class. Babel's legacy mode has no decorators of
// parameters, and gives those of fields another meaning.
import type * as Babel from '@babel/core';
import type { SyntaxOptions } from '../options.ts';
import { keyOf, type Member } from './keys.ts';
import { DesignTypes } from './metadata.ts';

type Expression = Babel.types.Expression;
type ClassPath = Babel.NodePath<Babel.types.ClassDeclaration>;

const HELPERS = {
  decorateClass: '(decorators, target) => decorators.reduceRight((result, each) => each?.(result) || result, target)',
  decorateMember: `(decorators, target, key, isField) => {
    const own = isField ? undefined : Object.getOwnPropertyDescriptor(target, key);
    const descriptor = decorators.reduceRight((result, each) => each?.(target, key, result) || result, own);
    if (descriptor) Object.defineProperty(target, key, descriptor);
  }`,
  decorateParameter: '(index, decorator) => (target, key) => { decorator(target, key, index); }',
  metadata: '(key, value) => Reflect.metadata?.(key, value)',
};

export function experimentalDecorators(babel: typeof Babel, options: SyntaxOptions): Babel.PluginObj {
  return {
    manipulateOptions: (_options, parser) => parser.plugins.push('decorators-legacy'),
    visitor: {
      // Before TypeScript's plugin, which removes the types, and the imports that only they and parameters use.
      Program(program) {
        const classes = new Set<ClassPath>();
        program.traverse({
          Decorator(decorator) {
            const owner = decorator.findParent((path) => path.isClass());
            if (!owner?.isClassDeclaration() || babel.types.isPrivate(decorator.parent))
              throw misplaced(decorator.node);
            classes.add(owner);
          },
        });
        if (classes.size === 0) return;
        const lowering = new Lowering(babel, program, options);
        for (const path of [...classes].reverse()) lowering.lowerClass(path);
        program.unshiftContainer('body', lowering.preamble);
        program.scope.crawl();
      },
    },
  };
}

function misplaced({ loc }: Babel.types.Decorator): SyntaxError {
  const message = 'With experimentalDecorators, only a class declaration and its members without a # can be decorated';
  return Object.assign(new SyntaxError(message), { loc: loc?.start });
}

class Lowering {
  /** The helpers that the calls need. */
  readonly preamble: Babel.types.Statement[] = [];
  readonly #babel: typeof Babel;
  readonly #program: Babel.NodePath<Babel.types.Program>;
  readonly #designTypes: DesignTypes | undefined;
  readonly #helpers = new Map<string, string>();

  constructor(babel: typeof Babel, program: Babel.NodePath<Babel.types.Program>, options: SyntaxOptions) {
    this.#babel = babel;
    this.#program = program;
    if (options.emitDecoratorMetadata) this.#designTypes = new DesignTypes(babel, program, options);
  }

  lowerClass(path: ClassPath): void {
    const { types: t, template } = this.#babel;
    const { node, parentPath } = path;
    const name = node.id?.name ?? path.scope.generateUid('default');
    const id = () => t.identifier(name);
    const members = node.body.body.filter((member) => t.isClassMethod(member) || t.isClassProperty(member));
    const ownConstructor = members.find((member) => t.isClassMethod(member, { kind: 'constructor' }));
    const calls = members
      .filter((member) => member !== ownConstructor)
      .sort((a, b) => Number(a.static) - Number(b.static))
      .flatMap((member) => {
        const decorators = this.#take(member, member, path);
        if (!decorators) return [];
        const target = member.static ? id() : t.memberExpression(id(), t.identifier('prototype'));
        const isField = t.booleanLiteral(t.isClassProperty(member));
        return t.expressionStatement(this.#call('decorateMember', decorators, target, keyOf(t, member, path), isField));
      });
    const decorators = this.#take(node, ownConstructor, path);
    const statement = parentPath.isExportDeclaration() ? parentPath : path;
    if (!decorators) {
      node.id = id();
      statement.insertAfter(calls);
      return;
    }
    const alias = this.#aliasInside(path, name);
    const decorated = this.#call('decorateClass', decorators, id());
    const declaration = template.statement.ast`let ${id()} = ${{ ...node, type: 'ClassExpression' }}`;
    const exported = t.identifier(parentPath.isExportDefaultDeclaration() ? 'default' : name);
    const statements = [
      ...(alias ? [template.statement.ast`var ${t.identifier(alias)}`] : []),
      declaration,
      ...calls,
      template.statement
        .ast`${id()} = ${alias ? t.assignmentExpression('=', t.identifier(alias), decorated) : decorated}`,
    ];
    statement.parentPath.scope.removeOwnBinding(name);
    if (statement === path) path.replaceWithMultiple(statements);
    else if (statement.parentPath.isProgram())
      statement.replaceWithMultiple([
        ...statements,
        t.exportNamedDeclaration(null, [t.exportSpecifier(id(), exported)]),
      ]);
    // Babel's namespaces export only declarations.
    else path.replaceWith(template.statement.ast`const ${id()} = (() => { ${statements}; return ${id()}; })()`);
  }

  /** A decorator may replace the class. From then on its name means the replacement, in its own body too. */
  #aliasInside(path: ClassPath, name: string): string | undefined {
    const { types: t } = this.#babel;
    const binding = path.scope.getBinding(name);
    const references: Babel.NodePath[] = [];
    path.get('body').traverse({
      TSType: (type) => type.skip(),
      Identifier(reference: Babel.NodePath) {
        if (reference.isReferencedIdentifier({ name }) && reference.scope.getBinding(name) === binding)
          references.push(reference);
      },
    });
    if (references.length === 0) return undefined;
    const alias = path.scope.generateUid(name);
    for (const each of references) each.replaceWith(t.logicalExpression('??', t.identifier(alias), t.identifier(name)));
    return alias;
  }

  /** Removes the decorators of a class or member, and those of the parameters of `member`. Gives their list, if any. */
  #take(decorated: Member | Babel.types.Class, member: Member | undefined, path: ClassPath): Expression | undefined {
    const { types: t } = this.#babel;
    const take = (node: Babel.types.Node) =>
      ('decorators' in node ? node.decorators?.splice(0) : undefined)?.map(({ expression }) => expression) ?? [];
    const list = take(decorated);
    for (const [index, parameter] of t.isClassMethod(member) ? member.params.entries() : []) {
      // The parser hangs them on the innermost node, or on the outermost.
      const pattern = t.isTSParameterProperty(parameter) ? parameter.parameter : parameter;
      for (const decorator of [parameter, pattern, t.isAssignmentPattern(pattern) ? pattern.left : pattern].flatMap(
        take,
      ))
        list.push(this.#call('decorateParameter', t.numericLiteral(index), decorator));
    }
    if (list.length === 0) return undefined;
    for (const [key, value] of (member && this.#designTypes?.of(member, path)) ?? [])
      list.push(this.#call('metadata', t.stringLiteral(`design:${key}`), value));
    return t.arrayExpression(list);
  }

  #call(helper: keyof typeof HELPERS, ...args: Expression[]): Expression {
    const { types: t, template } = this.#babel;
    let name = this.#helpers.get(helper);
    if (name === undefined) {
      name = this.#program.scope.generateUid(helper);
      this.#helpers.set(helper, name);
      this.preamble.push(template.statement.ast(`const ${name} = ${HELPERS[helper]}`));
    }
    return t.callExpression(t.identifier(name), args);
  }
}
