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
  const { default: createPlugin } = require('@babel/plugin-transform-modules-commonjs');
  const { pre, visitor } = createPlugin(api, { allowTopLevelThis: true });
  return {
    // It allows `export =` and `import … = require()`.
    pre,
    visitor: {
      Program: {
        exit(program, state) {
          program.scope.crawl();
          if (state.filename?.endsWith('.cts') || isCommonJs(program))
            return visitor.Program.exit.call(this, program, state);
          for (const [name, value] of Object.entries(STAND_INS))
            if (program.scope.hasGlobal(name))
              program.unshiftContainer('body', api.template.statement.ast(`const ${name} = ${value};`));
        },
      },
    },
  };
}

function isCommonJs(program: Program): boolean {
  let needsModule = false;
  program.traverse({
    enter(path) {
      const awaits = path.isAwaitExpression() || path.isForOfStatement({ await: true });
      needsModule ||= awaits ? !path.getFunctionParent() : path.isMetaProperty() && path.node.meta.name === 'import';
    },
  });
  const hasModuleSyntax = program.node.body.some(({ type }) => /^(Import|Export)/.test(type));
  const usesCommonJs = ['module', 'exports', 'require'].some((name) => program.scope.hasGlobal(name));
  return !needsModule && (usesCommonJs || !hasModuleSyntax);
}
