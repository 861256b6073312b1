import { readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isRunning } from '../../platform/processes.js';
import { homeOf } from '../../platform/settings.js';

/** An API that was started with this `QUAYSIDE_HOME`. Several may run, so each writes its own file. */
interface HomeApi {
  url: string;
  /** Removed when the API stops, because another program may get the same process id. */
  pid?: number;
  servers: string;
}

const SERVER_VARIABLES = [
  'TEMPORAL_ADDRESS',
  'TEMPORAL_NAMESPACE',
  'TEMPORAL_PROFILE',
  'TEMPORAL_CONFIG_FILE',
  'MINIO_ENDPOINT',
  'MINIO_BUCKET',
];

const NOTE_NAME = /^api(-\d+)?\.json$/;

const namedServers = (): string => SERVER_VARIABLES.map((name) => process.env[name]).join();

/** Records that this API runs. Resolves to a function that records that it has stopped. */
export async function noteHomeApi(url: string): Promise<() => Promise<void>> {
  for (const { path, isLive } of await readNotes()) if (!isLive) await rm(path, { force: true });
  const own = join(homeOf(process.env), `api-${process.pid}.json`);
  const note = (pid?: number) =>
    writeFile(own, JSON.stringify({ url, pid, servers: namedServers() } satisfies HomeApi));
  await note(process.pid);
  return () => note();
}

/** The newest running API, preferably on this command's servers. If none runs, the last one, for the error message. */
export async function findHomeApi(): Promise<HomeApi | undefined> {
  const notes = await readNotes();
  return notes.find(usesSameServers) ?? notes.find(({ isLive }) => isLive) ?? notes[0];
}

/** The URL of one that runs on the Temporal and the bucket that this command would use. */
export const apiOnSameServers = async (): Promise<string | undefined> => (await readNotes()).find(usesSameServers)?.url;

const usesSameServers = ({ isLive, servers }: HomeApi & { isLive: boolean }): boolean =>
  isLive && servers === namedServers();

/** Newest first. */
async function readNotes() {
  const home = homeOf(process.env);
  const names = (await readdir(home).catch(() => [])).filter((name) => NOTE_NAME.test(name));
  // A note may be half written, or have just been removed.
  const notes = await Promise.all(names.map((name) => readNote(join(home, name)).catch(() => [])));
  return notes.flat().sort((one, other) => other.notedMs - one.notedMs);
}

async function readNote(path: string) {
  const api = JSON.parse(await readFile(path, 'utf8')) as HomeApi;
  const isLive = api.pid !== undefined && (await isRunning(api.pid));
  return { ...api, path, isLive, notedMs: (await stat(path)).mtimeMs };
}
