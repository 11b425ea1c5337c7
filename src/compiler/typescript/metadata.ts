// `emitDecoratorMetadata`: the constructors that stand for a member's types, as far as one file can tell.
import type * as Babel from '@babel/core';
import type { SyntaxOptions } from '../options.ts';
import type { Member } from './keys.ts';

type Expression = Babel.types.Expression;
type Node = Babel.types.Node;

const NOTHING = 'void 0';
const CONSTRUCTORS: Record<string, string> = {
  BigIntLiteral: 'BigInt',
  BooleanLiteral: 'Boolean',
  NumericLiteral: 'Number',
  StringLiteral: 'String',
  TemplateLiteral: 'String',
  UnaryExpression: 'Number',
  TSArrayType: 'Array',
  TSBigIntKeyword: 'BigInt',
  TSBooleanKeyword: 'Boolean',
  TSConstructorType: 'Function',
  TSFunctionType: 'Function',
  TSNeverKeyword: NOTHING,
  TSNullKeyword: NOTHING,
  TSNumberKeyword: 'Number',
  TSStringKeyword: 'String',
  TSSymbolKeyword: 'Symbol',
  TSTupleType: 'Array',
  TSTypePredicate: 'Boolean',
  TSUndefinedKeyword: NOTHING,
  TSVoidKeyword: NOTHING,
};

export class DesignTypes {
  readonly #babel: typeof Babel;
  readonly #nullCounts: boolean;
  /** The file's type aliases and enums. */
  readonly #declared = new Map<string, Node>();
  readonly #namespaces = new Map<string, string>();

  constructor(babel: typeof Babel, program: Babel.NodePath<Babel.types.Program>, options: SyntaxOptions) {
    this.#babel = babel;
    this.#nullCounts = options.strictNullChecks === true;
    program.traverse({
      TSTypeAliasDeclaration: ({ node }) => void this.#declared.set(node.id.name, node.typeAnnotation),
      TSEnumDeclaration: ({ node }) => void this.#declared.set(node.id.name, node),
    });
  }

  of(member: Member, { scope }: Babel.NodePath): [key: string, value: Expression][] {
    const text = (node: Node | null | undefined): string => this.#text(node, scope);
    const entries = (texts: Record<string, string>): [string, Expression][] =>
      Object.entries(texts).map(([key, value]) => [key, this.#babel.template.expression.ast(value)]);
    if (member.type === 'ClassProperty') return entries({ type: text(member.typeAnnotation) });
    const parameters = member.params.filter((each) => !(each.type === 'Identifier' && each.name === 'this')).map(text);
    const paramtypes = `[${parameters}]`;
    if (member.kind === 'constructor') return entries({ paramtypes });
    if (member.kind === 'method') {
      const returntype = member.returnType ? text(member.returnType) : member.async ? 'Promise' : NOTHING;
      return entries({ type: 'Function', paramtypes, returntype });
    }
    return entries({ type: parameters[0] ?? text(member.returnType), paramtypes });
  }

  /** For a type, or for a parameter. */
  #text(node: Node | null | undefined, scope: Babel.NodePath['scope']): string {
    switch (node?.type) {
      case 'Identifier':
      case 'ObjectPattern':
      case 'ArrayPattern':
      case 'TSTypeAnnotation':
      case 'TSParenthesizedType':
        return this.#text(node.typeAnnotation, scope);
      case 'RestElement': {
        const list = (node.typeAnnotation as Babel.types.TSTypeAnnotation | undefined)?.typeAnnotation;
        return this.#text(list?.type === 'TSArrayType' ? list.elementType : undefined, scope);
      }
      case 'TSTypeOperator':
        return node.operator === 'readonly' ? 'Array' : 'Object';
      case 'TSParameterProperty':
        return this.#text(node.parameter, scope);
      case 'AssignmentPattern':
        return this.#text(node.left, scope);
      case 'TSLiteralType':
        return this.#text(node.literal, scope);
      case 'TSUnionType':
      case 'TSIntersectionType': {
        const texts = new Set(node.types.map((each) => this.#text(each, scope)));
        if (!this.#nullCounts) texts.delete(NOTHING);
        return texts.size > 1 ? 'Object' : ([...texts][0] ?? NOTHING);
      }
      case 'TSEnumDeclaration': {
        const texts = node.members.map(({ initializer }) => initializer?.type === 'StringLiteral');
        return texts.includes(true) ? (texts.includes(false) ? 'Object' : 'String') : 'Number';
      }
      case 'TSTypeReference':
        return this.#reference(node.typeName, scope);
      default:
        return CONSTRUCTORS[node?.type ?? ''] ?? 'Object';
    }
  }

  #reference(name: Babel.types.TSEntityName, scope: Babel.NodePath['scope']): string {
    const members: string[] = [];
    let root = name;
    for (; root.type === 'TSQualifiedName'; root = root.left) members.unshift(`?.${root.right.name}`);
    const declared = this.#declared.get(root.name);
    if (declared) return this.#text(declared, scope);
    const holder = this.#valueOf(root.name, scope);
    if (holder === undefined) return 'Object';
    const value = holder + members.join('');
    return `typeof ${holder} !== 'undefined' && typeof ${value} === 'function' ? ${value} : Object`;
  }

  /** An import may be an interface, which a module does not export. Only its namespace can be asked without an error. */
  #valueOf(name: string, scope: Babel.NodePath['scope']): string | undefined {
    const { types: t, template } = this.#babel;
    const { node, parent } = scope.getBinding(name)?.path ?? {};
    if (!t.isImportDeclaration(parent)) return name;
    if (parent.importKind === 'type' || t.isImportSpecifier(node, { importKind: 'type' })) return undefined;
    if (!t.isImportSpecifier(node)) return name;
    const source = JSON.stringify(parent.source.value);
    if (!this.#namespaces.has(source)) {
      this.#namespaces.set(source, scope.generateUid('types'));
      // In the place of the import, so that modules run in the same order.
      const declaration = template.statement.ast(`import * as ${this.#namespaces.get(source)} from ${source}`);
      scope.getBinding(name)?.path.parentPath?.insertAfter(declaration);
    }
    const key = t.isIdentifier(node.imported) ? node.imported.name : node.imported.value;
    return `${this.#namespaces.get(source)}[${JSON.stringify(key)}]`;
  }
}
