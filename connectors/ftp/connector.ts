import { TURNS_WITHOUT_CONNECTION } from '../connection-settings.js';
import type { FolderPlace, OutputConnector, PlaceConnector } from '../contracts/place.js';
import { addressOf, connectionShape, ftpSourceSchema, portOf, type Connection } from './schema.js';

const sourceShape = {
  ftp: ftpSourceSchema
    .optional()
    .describe("The source downloads files from a directory on the partner's FTPS or FTP server."),
};

const output: OutputConnector<{}, typeof connectionShape> = {
  shape: {},
  settingsShape: connectionShape,
  placeOfOutput: (_, connection) => placeOf(connection),
};

export const ftp: PlaceConnector<typeof sourceShape, typeof output> = {
  sourceShape,
  fileSettings: ['ca'],
  placeOfSource({ ftp: settings }) {
    if (!settings) return undefined;
    const { directory, include, exclude, recursive, incremental, ready, after, ...connection } = settings;
    const where = { directories: [directory], directorySettings: 'directory' };
    const isReadOnce = connection.transfer === 'cautious';
    return {
      ...placeOf(connection, directory),
      selection: { ...where, include, exclude, recursive, incremental, ready, after, isReadOnce },
    };
  },
  output,
};

function placeOf(connection: Connection, directory?: string): FolderPlace {
  const { host, username, password, tls, max_connections } = connection;
  const address = addressOf(connection);
  return {
    name: host,
    username,
    partner: { address, turns: max_connections + TURNS_WITHOUT_CONNECTION },
    account: ['ftp', host, portOf(connection), username, password, tls],
    checkSettings: async () => void (await import('./tls.js')).tlsOptionsOf(connection),
    identifyServer: () => Promise.resolve(address.toLowerCase()),
    open: async (options) => (await import('./open-session.js')).openSession(connection, directory, options),
  };
}
