import { joinRemote } from '../../domain/remote-paths.js';
import { TURNS_WITHOUT_CONNECTION } from '../connection-settings.js';
import type { FileSelection, FolderPlace, OutputConnector, PlaceConnector } from '../contracts/place.js';
import { replacingPins, storedPins } from './login/host-key-pins.js';
import {
  addressOf,
  connectionSchema,
  DEFAULT_ROOT,
  outputSettingsShape,
  outputShape,
  parseTarget,
  sftpSourceSchema,
  type Connection,
  type ConnectionInput,
  type SftpSource,
} from './schema.js';

const sourceShape = {
  sftp: sftpSourceSchema
    .optional()
    .describe("The source downloads files from a directory on the partner's SFTP server."),
};

const output: OutputConnector<typeof outputShape, typeof outputSettingsShape> = {
  shape: outputShape,
  settingsShape: outputSettingsShape,
  declared: {
    schema: connectionSchema,
    outputOf: ({ host, port = 22, username, password, ...options }: ConnectionInput) => ({
      output: { target: `${host.includes(':') ? `[${host}]` : host}:${port}` },
      settings: { basic_auth: { user_id: username, password }, ...options },
    }),
  },
  placeOfOutput: ({ target }, { basic_auth: login, ...options }) =>
    placeOf(target, { ...options, ...parseTarget(target)!, username: login.user_id, password: login.password }),
};

export const sftp: PlaceConnector<typeof sourceShape, typeof output> = {
  sourceShape,
  fileSettings: ['private_key', 'known_hosts'],
  placeOfSource: ({ sftp: settings }) =>
    settings && { ...placeOf(settings.host, settings), selection: selectionOf(settings) },
  output,
};

function placeOf(name: string, connection: Connection): FolderPlace {
  const { host, port, username, password, private_key, jump, proxy, max_connections } = connection;
  const address = addressOf(connection);
  return {
    name,
    username,
    partner: { address, turns: max_connections + TURNS_WITHOUT_CONNECTION },
    account: [host, [port, username, password, private_key, jump, ...(proxy ? [proxy] : [])]],
    checkSettings: async () => void (await import('./login/hop.js')).routeOf(connection),
    identifyServer: async (store) => (await storedPins(store).get(address))?.fingerprint ?? address.toLowerCase(),
    async open({ store, acceptHostKey, ...options }) {
      const pins = acceptHostKey ? replacingPins(store) : storedPins(store);
      return (await import('./open-session.js')).openSession(connection, { ...options, pins });
    },
  };
}

function selectionOf(settings: SftpSource): FileSelection {
  const {
    directory,
    business_unit: unit = '',
    root = DEFAULT_ROOT,
    include,
    exclude,
    recursive,
    incremental,
    ready,
    after,
  } = settings;
  // Some partners double the underscore after the country.
  const ofUnit = [...new Set([unit, unit.replace('_', '__')])].map((name) =>
    joinRemote(root, `${unit.replace(/_.*/, '')}/${name}`),
  );
  return {
    include,
    exclude,
    recursive,
    incremental,
    ready,
    after,
    directories: directory ? [directory] : ofUnit,
    directorySettings: directory ? 'directory' : 'business_unit and root (BUSINESS_UNIT and SFTP_ROOT)',
    isReadOnce: settings.transfer === 'cautious',
  };
}
