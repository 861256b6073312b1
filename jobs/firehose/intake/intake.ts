import { randomUUID } from 'node:crypto';
import { failureOf, QuaysideError } from '../../../domain/failures.js';
import { bytesOfOne, safeMessageBytes, ValueCheck } from '../../../formats/firehose/check-messages.js';
import { KEY_LIFE_MS } from '../../../formats/firehose/limits.js';
import { contentLimitOf, mayRefuse, type RowFormat } from '../../../formats/firehose/row-format.js';
import { scanMessages, type Messages } from '../../../formats/firehose/scan-messages.js';
import type { Accepted, Idempotency } from '../../../formats/firehose/segment.js';
import { messagesIn } from '../../../formats/values/json-bytes.js';
import { durationSetting } from '../../../platform/schemas/duration.js';
import type { Services } from '../../../platform/services.js';
import type { Store } from '../../../platform/store/store.js';
import { findFirehose, noSuchFirehose } from '../firehoses.js';
import type { IntakeLane } from '../keys.js';
import { leased } from '../lease.js';
import { rowFormatOf } from '../packing.js';
import { fileSettingsOf } from '../schema.js';
import { SegmentWriter, type Revision } from './segment-writer.js';

/** What the intake needs to accept messages for one firehose. It is cached for a moment. */
interface Inlet extends Revision {
  id: string;
  format: RowFormat;
  /** A message up to this length surely fits in a file. */
  safeMessageBytes: number;
  /** Absent if the format holds every value. */
  valueCheck: ValueCheck | undefined;
  writers: Record<IntakeLane, SegmentWriter>;
}

export interface Envelope {
  filePath?: string;
  idempotency?: Idempotency;
}

const intakes = new WeakMap<Store, Intake>();

/** Nothing was stored. */
export class TooLarge extends QuaysideError {
  constructor(message: string) {
    super('BadData', message);
  }
}

/** All messages enter here. A process has one writer for each lane of a firehose, which keeps its requests in order. */
export class Intake {
  private readonly writers = new Map<string, Inlet['writers']>();
  private readonly lingerMs: number;

  /** Throws `NotFound`. */
  readonly inlet = leased(async (id): Promise<Inlet> => {
    const firehose = await findFirehose(this.services.vault, id).catch((error: unknown) => {
      // A wrong secret key is a server error. The producer must keep its messages and try again.
      throw new QuaysideError('StoreUnavailable', failureOf(error).message);
    });
    if (!firehose || firehose.deletedMs) {
      this.writers.delete(id);
      throw noSuchFirehose(id);
    }
    const settings = fileSettingsOf(firehose.config);
    const format = rowFormatOf(settings);
    const writers = this.writers.get(id) ?? {
      messages: new SegmentWriter(this.services, id, 'messages', this.lingerMs),
      documents: new SegmentWriter(this.services, id, 'documents', this.lingerMs),
    };
    this.writers.set(id, writers);
    const checks = {
      safeMessageBytes: safeMessageBytes(format),
      valueCheck: mayRefuse(format) ? new ValueCheck(format, id) : undefined,
    };
    return { id, revision: firehose.revision, settings, format, ...checks, writers };
  });

  constructor(private readonly services: Services) {
    this.lingerMs = durationSetting(services.settings, 'QUAYSIDE_INTAKE_LINGER', '0ms');
  }
}

/** Resolves once the messages are in the bucket, for every firehose. Throws `BadData` or `TooLarge` at once. */
export function acceptMessages(inlets: Inlet[], messages: Messages, envelope: Envelope): Promise<unknown> {
  const { json: body, count, fields, longestBytes } = messages;
  const { filePath, idempotency } = envelope;
  for (const inlet of inlets) {
    inlet.valueCheck?.require(messages);
    if (longestBytes > inlet.safeMessageBytes) requireRowsToFit(inlet, body);
  }
  return write(count > 0 ? inlets : [], 'messages', { body, count, fields, filePath, idempotency });
}

/** The caller has kept `body` within `documentLimitOf`. `extension` is for a document with no `filePath`. */
export function acceptDocument(inlets: Inlet[], body: Buffer, extension: string, envelope: Envelope): Promise<unknown> {
  const ownName = envelope.filePath === undefined ? `${randomUUID()}.${extension}` : undefined;
  return write(inlets, 'documents', { body, count: 1, ownName, ...envelope });
}

function write(inlets: Inlet[], lane: IntakeLane, accepted: Accepted): Promise<unknown> {
  const writes = inlets.map((inlet) => inlet.writers[lane].write(accepted, inlet));
  return writes.length === 1 ? writes[0]! : Promise.all(writes);
}

export const documentLimitOf = (inlets: Inlet[]): number =>
  Math.min(...inlets.map(({ format }) => contentLimitOf(format)));

function requireRowsToFit({ id, format, safeMessageBytes }: Inlet, json: Buffer): void {
  let number = 0;
  for (const message of messagesIn(json)) {
    number++;
    const bytes = message.length > safeMessageBytes ? bytesOfOne(format, message) : 0;
    if (bytes > contentLimitOf(format))
      throw new TooLarge(
        `Message ${number} alone makes a file of ${bytes} bytes, more than max_size_mb of ${id} allows.`,
      );
  }
}

export function intakeOf(services: Services): Intake {
  const intake = intakes.get(services.store) ?? new Intake(services);
  intakes.set(services.store, intake);
  return intake;
}

/**
 * Takes messages from inside a worker: one JSON object per line, a few megabytes at most. Of the calls with one key,
 * the first that was stored counts. Throws `NotFound`, or `BadData` with nothing stored.
 */
export async function sendMessages(
  services: Services,
  id: string,
  ndjson: Buffer,
  idempotencyKey: string,
): Promise<void> {
  const inlet = await intakeOf(services).inlet(id);
  // The line end keeps these keys apart from those that come in a header.
  const idempotency = { key: `\n${idempotencyKey}`, lifeMs: KEY_LIFE_MS.internal };
  await acceptMessages([inlet], scanMessages(ndjson, 'ndjson'), { idempotency });
}
