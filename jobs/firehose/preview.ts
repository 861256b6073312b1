import { TextDecoder } from '@exodus/bytes/encoding.js';
import type { Rows } from '../../connectors/contracts/input.js';
import { QuaysideError } from '../../domain/failures.js';
import { groupBy, inLots } from '../../domain/grouping.js';
import { wholeLines } from '../../formats/file-chunks.js';
import { encodingNamed } from '../../formats/firehose/encoder.js';
import { FilePlan } from '../../formats/firehose/file-plan.js';
import { isBinary, requireFields, type RowFormat } from '../../formats/firehose/row-format.js';
import { scanMessages } from '../../formats/firehose/scan-messages.js';
import type { Spool } from '../../formats/firehose/spool.js';
import { CHUNK_BYTES, writeParts } from '../../formats/firehose/write-parts.js';
import { messagesIn } from '../../formats/values/json-bytes.js';
import type { Services } from '../../platform/services.js';
import { readFirehose, settingsAt, type Firehose } from './firehoses.js';
import { previewInput } from './input/poll.js';
import { batchOf } from './keys.js';
import { ledgerOf } from './ledger-journal.js';
import { finishNames, nameOfPart, nameOfRows, pathOf, seqAfter } from './names.js';
import { rowFormatOf } from './packing.js';
import type { PreviewReport } from './reports.js';
import { fileSettingsOf, type FileSettings } from './schema.js';
import { LaneReader, untilNotOvertaken } from './seal/lane-reader.js';
import { withTypes } from './seal/seal-rows.js';
import { sortByFile, withSpool } from './seal/seal-window.js';
import { windowAt, windowLabel, type Window } from './windows.js';

export interface PreviewOptions {
  rows: number;
  /** Messages as JSON or NDJSON, to show in place of the firehose's own rows. */
  sample?: string;
  signal: AbortSignal;
  /** The newest version of a feed that sends all its records to this firehose, if there is one. */
  findVersion: (
    services: Services,
    firehose: Firehose,
    mostRows: number,
    signal: AbortSignal,
  ) => Promise<Rows | undefined>;
}

/** The start of a file. It has one row more than is shown, if the file goes on. */
interface Excerpt extends Pick<Rows, 'label' | 'columns' | 'types' | 'dateMs'> {
  origin: PreviewReport['origin'];
  settings: FileSettings;
  filePath?: string;
  messages: Buffer[];
}

/** The columns of a window come from all its messages. A preview reads only this much of them. */
const MOST_WINDOW_BYTES = 32_000_000;

/** Writes the first rows of the next file as a seal would, and stores nothing. Throws `BadData` as a seal would. */
export async function previewFirehose(services: Services, id: string, options: PreviewOptions): Promise<PreviewReport> {
  const firehose = await readFirehose(services.vault, id);
  const excerpt = await findExcerpt(services, firehose, { ...options, rows: options.rows + 1 });
  const { origin, settings, filePath, label, columns, types, dateMs = Date.now() } = excerpt;
  const messages = excerpt.messages.slice(0, options.rows);

  const { lastSeq } = await ledgerOf(services.store, id).refresh();
  const firstSeq = seqAfter(lastSeq, fileSettingsOf(firehose.config).first_seq);
  const write = (format: RowFormat): Promise<Buffer> =>
    withTypes(services.settings.home, format, { columns, types, chunks: [Buffer.concat(messages)] }, async (table) => {
      const parts = writeParts(format, table.columns, table.chunks, {
        types: table.types,
        dateMs,
        firstSeq,
        keepsEmpty: true,
      });
      const { value: first } = await parts.next();
      const content = Buffer.concat(first?.content ?? []);
      await parts.return(undefined);
      return content;
    });
  const format = { ...rowFormatOf(settings), gzip: false };
  const content = await write(format);
  const text = isBinary(format) ? await write({ ...format, extension: 'csv', formulas: 'keep' }) : content;

  const file = nameOfPart(nameOfRows(settings, filePath, label, dateMs), 1, 1);
  return {
    origin,
    path: pathOf(finishNames([file], lastSeq, firstSeq)[0]!.name),
    rows: messages.length,
    has_more: excerpt.messages.length > messages.length,
    would_send: messages.length > 0 || settings.when_empty === 'send',
    extension: format.extension,
    text: new TextDecoder(encodingNamed(format.encoding ?? 'utf-8')).decode(text),
    content: content.toString('base64'),
  };
}

async function findExcerpt(services: Services, firehose: Firehose, options: PreviewOptions): Promise<Excerpt> {
  const { rows: mostRows, sample, signal, findVersion } = options;
  const settings = fileSettingsOf(firehose.config);
  async function excerptOf(origin: Excerpt['origin'], rows: Rows | undefined): Promise<Excerpt | undefined> {
    if (!rows) return undefined;
    requireFields(rowFormatOf(settings), rows.columns);
    return { ...rows, origin, settings, messages: await firstOf(wholeLines(rows.open(), CHUNK_BYTES), mostRows) };
  }
  const excerpt =
    (sample === undefined
      ? undefined
      : await withSpool(services, (spool) => ofSample(spool, settings, sample, mostRows))) ??
    (await excerptOf('input', await previewInput(services, firehose, mostRows, signal))) ??
    (await untilNotOvertaken(() => withSpool(services, (spool) => ofWaiting(services, firehose, spool, options)))) ??
    (await excerptOf('feed', await findVersion(services, firehose, mostRows, signal)));
  if (excerpt) return excerpt;
  throw new QuaysideError(
    'NotFound',
    `The firehose ${firehose.id} has no query, no waiting messages and no version of a feed. To see its layout, give a file of sample ` +
      `messages: \`quayside firehose preview ${firehose.id} sample.json\`.`,
  );
}

async function ofSample(spool: Spool, settings: FileSettings, sample: string, mostRows: number): Promise<Excerpt> {
  const { json, fields } = scanMessages(Buffer.from(sample), sample.trimStart().startsWith('[') ? 'json' : 'ndjson');
  const plan = new FilePlan(spool, rowFormatOf(settings), settings.new_fields === 'drop');
  plan.add(json, fields);
  const window = windowAt(Date.now(), settings.period, settings.timezone);
  return { ...(await startOf(plan, spool, window, settings, mostRows)), origin: 'sample' };
}

async function ofWaiting(services: Services, firehose: Firehose, spool: Spool, { rows, signal }: PreviewOptions) {
  const reader = await LaneReader.of(services, firehose.id, 'messages');
  const [oldest = []] = groupBy([...reader.ledger.state.runs, ...reader.segments], batchOf);
  const [sources] = inLots(oldest, MOST_WINDOW_BYTES, ({ bytes }) => bytes);
  if (!sources) return undefined;
  const settings = await settingsAt(services.vault, firehose, sources[0]!.revision);
  const [first] = await sortByFile({ services, firehose, reader, signal }, settings, sources, spool);
  if (!first) return undefined;
  const [filePath, plan] = first;
  return { ...(await startOf(plan, spool, sources[0]!, settings, rows)), origin: 'messages' as const, filePath };
}

async function startOf(plan: FilePlan, spool: Spool, window: Window, settings: FileSettings, mostRows: number) {
  const section = plan.sections[0]!;
  return {
    settings,
    label: windowLabel(window, settings.timezone),
    dateMs: window.startMs,
    columns: [...section.columns],
    messages: await firstOf(spool.chunksOf(section), mostRows),
  };
}

async function firstOf(chunks: AsyncIterable<Buffer>, count: number): Promise<Buffer[]> {
  const messages: Buffer[] = [];
  for await (const chunk of chunks)
    for (const message of messagesIn(chunk)) if (messages.push(Buffer.from(message)) === count) return messages;
  return messages;
}
