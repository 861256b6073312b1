import { storedPins } from '../../connectors/sftp/login/host-key-pins.js';
import { openSession } from '../../connectors/sftp/open-session.js';
import type { SftpSettings } from '../sources/schema.js';
import type { AttemptContext } from './attempt-context.js';
import { DirectoryFetch } from './directory-fetch.js';
import { getLastRun } from './last-run.js';
import { listSource } from './list-source.js';
import { LocalCopies } from './local-copies.js';
import { logIn } from './log-in.js';

/** Connects, lists, fetches and records. The session is closed on every path. */
export async function pullOverSftp(context: AttemptContext, sftp: SftpSettings): Promise<void> {
  const { store, settings, source, attempt, signal, trace } = context;
  const afterStall = attempt.previousFailure?.type === 'Stalled';
  const { host, port, username, password, private_key, jump } = sftp;
  const session = await logIn(context, host, [port, username, password, private_key, jump], () =>
    openSession(sftp, { pins: storedPins(store), signal, afterStall, trace }),
  );
  try {
    const lastDirectory = async () => (await getLastRun(store, source.name))?.lastDirectory;
    const listing = await listSource(session, source, sftp, lastDirectory);
    context.summary.directory = listing.directory;
    await LocalCopies.use(settings.inputsDir, source, (copies) =>
      new DirectoryFetch(context, sftp, session, listing, copies).run(),
    );
  } finally {
    await session.close();
  }
}
