import { resolve } from 'node:path';
import { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import { isWithin } from '../../domain/remote-paths.js';
import { homeOf, inputsDirOf } from '../../platform/settings.js';
import { timeoutSchema } from '../connection-settings.js';
import type { FolderPlace, OutputConnector, PlaceConnector } from '../contracts/place.js';
import { directoryShape, plainPath } from '../directory-settings.js';
import type { Bounds } from './fence.js';

/** All folders count as one server, so firehoses that reach one folder by two paths still share their name claims. */
const PARTNER = { address: "the worker's disk", turns: 16 };

const directorySchema = (meaning: string) =>
  plainPath(z.string().regex(/^[^\0]+$/, 'expected a path, such as /srv/scans')).describe(
    `${meaning} The folder must exist. A relative path starts at the worker's working directory.`,
  );

const stall_timeout = timeoutSchema
  .default('60s')
  .describe('A mount may leave a request unanswered for this long. The value can be from `10ms` to `1d`.');

const sourceShape = {
  folder: z
    .strictObject({
      ...directoryShape,
      directory: directorySchema('Quayside reads the files in this folder.'),
      stall_timeout,
    })
    .optional()
    .describe("The source reads files from a folder on the worker's disk, or on a mount."),
};

const settingsShape = {
  directory: directorySchema('Quayside delivers only into this folder. A relative `file.path` starts here.'),
  stall_timeout,
};

const output: OutputConnector<{}, typeof settingsShape> = {
  shape: {},
  settingsShape,
  placeOfOutput: (_, { directory, stall_timeout }) =>
    placeOf(stall_timeout, { directory: resolve(directory), offLimits: { QUAYSIDE_HOME: homeOf(process.env) } }, true),
};

export const folder: PlaceConnector<typeof sourceShape, typeof output> = {
  sourceShape,
  placeOfSource({ folder: settings }) {
    if (!settings) return undefined;
    const { directory: given, stall_timeout, ...selection } = settings;
    const directory = resolve(given);
    const archive = typeof selection.after === 'object' ? resolve(directory, selection.after.move) : undefined;
    const offLimits = { QUAYSIDE_HOME: homeOf(process.env), INPUTS_DIR: inputsDirOf(process.env) };
    return {
      ...placeOf(stall_timeout, { directory, archive, offLimits }, false),
      selection: { ...selection, directories: [directory], directorySettings: 'directory', isReadOnce: false },
    };
  },
  output,
};

function placeOf(stallTimeout: string, bounds: Bounds, isOutput: boolean): FolderPlace {
  const { directory } = bounds;
  return {
    name: directory,
    username: directory,
    root: directory,
    partner: PARTNER,
    account: ['folder', directory],
    checkSettings: async (filePath) => checkPaths(bounds, filePath),
    identifyServer: async () => PARTNER.address,
    open: async (options) =>
      (await import('./open-session.js')).openSession({ bounds, isOutput }, stallTimeout, options),
  };
}

/** Judges by the paths' text alone, because this machine may not have the worker's disk. The session checks the disk. */
function checkPaths({ directory, archive, offLimits }: Bounds, filePath: string | undefined): void {
  if (filePath?.startsWith('~/'))
    throw new QuaysideError('BadConfiguration', `file.path: Quayside does not expand ~. Give a path in ${directory}.`);
  const file = filePath && resolve(directory, filePath);
  if (file && !isWithin(file, directory))
    throw new QuaysideError(
      'BadConfiguration',
      `file.path: ${file} is outside ${directory}. Give a path in that folder.`,
    );
  for (const [setting, path] of Object.entries({ directory, 'after.move': archive, 'file.path': file })) {
    const [variable] = Object.entries(offLimits).find(([, own]) => path && isWithin(path, own)) ?? [];
    if (variable)
      throw new QuaysideError('BadConfiguration', `${setting}: ${path} is in ${variable}. Name a folder outside it.`);
  }
}
