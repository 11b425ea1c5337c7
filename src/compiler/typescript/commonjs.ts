// A TypeScript file outside a `"type": "module"` package may use both kinds of module. If it needs to be CommonJS, its
// imports and exports become what tsc would make of them. Otherwise it stays an ES module.
import type * as Babel from '@babel/core';
import { require } from '../libraries.ts';

type Program = Babel.NodePath<Babel.types.Program>;

/** What an ES module can have too. */
const STAND_INS = {
  __dirname: 'import.meta.dirname',
  __filename: 'import.meta.filename',
  require: "process.getBuiltinModule('module').createRequire(import.meta.url)",
};

export function commonJsWhereNeeded(api: typeof Babel): Babel.PluginObj {
  return {
    // As Babel's own plugin does, to allow `export =` and `import … = require()`.
    pre: (file) => void (file as unknown as Map<string, string>).set('@babel/plugin-transform-modules-*', 'commonjs'),
    visitor: {
      Program: {
        exit(program, state) {
          program.scope.crawl();
          if (!state.filename?.endsWith('.cts') && !isCommonJs(program)) {
            for (const [name, value] of Object.entries(STAND_INS))
              if (program.scope.hasGlobal(name))
                program.unshiftContainer('body', api.template.statement.ast(`const ${name} = ${value};`));
          } else if (hasModuleSyntax(program)) {
            const { default: createPlugin } = require('@babel/plugin-transform-modules-commonjs');
            // By now Babel takes no more questions about its options.
            const plugin = createPlugin({ ...api, assumption: () => undefined }, { allowTopLevelThis: true });
            plugin.visitor.Program.exit.call(this, program, state);
          } else program.node.directives.push(api.types.directive(api.types.directiveLiteral('use strict')));
        },
      },
    },
  };
}

const hasModuleSyntax = ({ node }: Program): boolean => node.body.some(({ type }) => /^(Import|Export)/.test(type));

function isCommonJs(program: Program): boolean {
  let needsModule = false;
  program.traverse({
    enter(path) {
      const awaits = path.isAwaitExpression() || path.isForOfStatement({ await: true });
      needsModule ||= awaits ? !path.getFunctionParent() : path.isMetaProperty() && path.node.meta.name === 'import';
    },
  });
  const usesCommonJs = ['module', 'exports', 'require'].some((name) => program.scope.hasGlobal(name));
  return !needsModule && (usesCommonJs || !hasModuleSyntax(program));
}
