import type { InputConnector } from './contracts/input.js';
import type { PlaceConnector } from './contracts/place.js';
import type { TargetConnector } from './contracts/target.js';
import { deltaSharing } from './delta-sharing/connector.js';
import { firehose } from './firehose/connector.js';
import { folder } from './folder/connector.js';
import { ftp } from './ftp/connector.js';
import { http, url } from './http/connector.js';
import { postgres } from './postgres/connector.js';
import { s3 } from './s3/connector.js';
import { sftp } from './sftp/connector.js';
import { sql } from './sql/connector.js';

/** Every connector, under the name of its setting. The schemas, the status and the commands all follow from this. */
export const PLACES = { sftp, ftp, s3, folder, url } satisfies Record<string, PlaceConnector>;
export const INPUTS = { delta_sharing: deltaSharing, sql } satisfies Record<string, InputConnector>;
export const TARGETS = { postgres, http, firehose } satisfies Record<string, TargetConnector>;
