// Joins the command's compiled modules into one file. Node takes about a millisecond to load a module, and a command would
// load hundreds. Libraries stay outside, so that npm can update them. Threads and the library use the compiled modules.
import { readFileSync } from 'node:fs';
import { dirname, relative, sep } from 'node:path';
import { build } from 'esbuild';

const BUNDLE = 'dist/client/command.js';
/** `require` would hide their default exports. They are small, so every command loads them. */
const IMPORTED = ['p-limit', 'p-map'];

/** A module finds the files beside it by its own URL, so that must not become the bundle's. */
const keepUrls = {
  name: 'keep-urls',
  setup({ onLoad }) {
    onLoad({ filter: /\.js$/, namespace: 'file' }, ({ path }) => {
      const ownUrl = `new URL('${relative(dirname(BUNDLE), path).replaceAll(sep, '/')}', import.meta.url).href`;
      return { contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', ownUrl) };
    });
  },
};

/** An `import` would move to the top of the bundle, and every command would then load every library. */
const requireLibraries = {
  name: 'require-libraries',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[^./]/ }, ({ path, kind }) =>
      kind === 'import-statement' && !IMPORTED.includes(path) ? { path, namespace: 'library' } : { external: true },
    );
    onLoad({ filter: /./, namespace: 'library' }, ({ path }) => ({ contents: `module.exports = require('${path}');` }));
  },
};

await build({
  entryPoints: ['./dist/client/main.js'],
  outfile: BUNDLE,
  bundle: true,
  format: 'esm',
  platform: 'node',
  banner: { js: `const require = process.getBuiltinModule('module').createRequire(import.meta.url);` },
  plugins: [requireLibraries, keepUrls],
});
