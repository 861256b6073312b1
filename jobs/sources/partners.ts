import { addressOf } from '../../connectors/sftp/login/hop.js';
import type { Connection } from '../../connectors/sftp/schema.js';
import type { FeedSettings } from './feed-schema.js';
import type { Source } from './schema.js';

/** A server of somebody else's. */
export interface Partner {
  address: string;
  /** How many pulls, deliveries and loads one worker runs against it at a time. */
  turns: number;
}

/** Beyond those that hold a connection, some get ready for it, and some still write to the bucket. */
const TURNS_WITHOUT_CONNECTION = 12;
const TURNS = 16;

export const sftpPartner = (connection: Connection): Partner => ({
  address: addressOf(connection),
  turns: connection.max_connections + TURNS_WITHOUT_CONNECTION,
});

export const urlPartner = (url: string): Partner => ({ address: URL.parse(url)?.host ?? '', turns: TURNS });

export function partnerOfSource({ sftp, url }: Source): Partner | undefined {
  return sftp ? sftpPartner(sftp) : url === undefined ? undefined : urlPartner(url);
}

export function partnerOfFeed({ load }: FeedSettings): Partner | undefined {
  const url = load?.postgres?.connection_string ?? load?.http?.create.url;
  return url === undefined ? undefined : urlPartner(url);
}
