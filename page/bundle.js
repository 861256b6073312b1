import { cpSync, readFileSync } from 'node:fs';
import { build } from 'esbuild';

const licence = readFileSync(new URL('LICENSE', import.meta.resolve('preact/package.json')), 'utf8');

cpSync('page/static', 'dist/page', { recursive: true });
await build({
  entryPoints: ['page/main.tsx'],
  outdir: 'dist/page',
  bundle: true,
  minify: true,
  format: 'esm',
  banner: { js: `/*! This file includes Preact.\n\n${licence}*/` },
});
