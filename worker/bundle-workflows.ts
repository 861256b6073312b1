import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

// Part of the build, so that no worker runs webpack when it starts.
const { code } = await bundleWorkflowCode({
  workflowsPath: fileURLToPath(new URL('../workflows/index.js', import.meta.url)),
  // Each run would otherwise evaluate these again. They hold no state of a run.
  preloadModules: ['@temporalio/common', '@temporalio/workflow'],
  // Without the sources and columns it is a third of the size, and stack traces still name files and lines.
  webpackConfigHook: (config) => ({ ...config, devtool: 'inline-nosources-cheap-module-source-map' }),
  logger: new DefaultLogger('WARN'),
});
await writeFile(new URL('../workflow-bundle.js', import.meta.url), code);
