import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyRequest } from 'fastify';
import mime from 'mime-types';
import { z } from 'zod';
import { formatOf, mediaTypeOf, NDJSON } from '../formats/firehose/body-format.js';
import {
  KEY_LIFE_MS,
  MAX_FIREHOSES_PER_REQUEST,
  MAX_IDEMPOTENCY_KEY_LENGTH,
  MAX_JSON_REQUEST_BYTES,
} from '../formats/firehose/limits.js';
import { scanMessages } from '../formats/firehose/scan-messages.js';
import {
  acceptDocument,
  acceptMessages,
  documentLimitOf,
  intakeOf,
  type Envelope,
} from '../jobs/firehose/intake/intake.js';
import { faultOfFilePath } from '../jobs/firehose/names.js';
import { identifier, type Caller } from './access.js';
import { HttpError } from './errors.js';
import { BodyReader } from './read-body.js';
import type { Routes } from './routes.js';

const JSON_LIMIT = { bytes: MAX_JSON_REQUEST_BYTES, advice: 'Send the messages in several requests.' };
const DOCUMENT_ADVICE = 'file.max_size_mb sets this limit.';

const schema = {
  tags: ['Messages'],
  summary: 'Send messages, or a file',
  description:
    'JSON and NDJSON are gathered into a file per period. Any other type is delivered at once, as it is. ' +
    'After a 5xx or no reply, send again with the same Idempotency-Key.',
  consumes: ['application/json', NDJSON, '*/*'],
  querystring: z.object({ 'firehose-ids': z.string().describe('One id, or several with commas between.') }),
  headers: z.object({
    'file-path': z
      .string()
      .optional()
      .describe('Replaces file.path. Relative to the login directory, or after .../ to the folder of file.path.'),
    'idempotency-key': z.string().optional().describe('Of the requests with one key in two hours, the first counts.'),
  }),
  body: z.unknown().describe('An object, an array of objects, a line for each object, or a file. It may be gzipped.'),
  response: { 202: z.object({ accepted: z.int().describe('How many messages are now in the bucket.') }) },
};

export const webhookRoutes: Routes = (app, services) => {
  const identify = identifier(services);
  const intake = intakeOf(services);
  const memory = { heldBytes: 0 };

  // The handler reads the body itself, once it knows the sender and the size limit. The schema is only for OpenAPI.
  app.removeAllContentTypeParsers();
  // Fastify remembers which types matched a pattern, but parses the header anew each time it falls back on `*`.
  for (const types of [/^/, '*']) app.addContentTypeParser(types, (_request, _body, done) => done(null));
  app.setValidatorCompiler(() => () => true);

  app.post('/v1/webhook', { config: { needs: 'its own check' }, schema }, async (request, reply) => {
    const ids = idsIn(request, await identify(request));
    const mediaType = mediaTypeOf(contentTypeOf(request.headers));
    const envelope = envelopeOf(request.headers);
    const inlets = ids.length === 1 ? [await intake.inlet(ids[0]!)] : await Promise.all(ids.map(intake.inlet));
    const format = formatOf(mediaType);
    const limit = format ? JSON_LIMIT : { bytes: documentLimitOf(inlets), advice: DOCUMENT_ADVICE };
    const reader = new BodyReader(memory, limit);
    try {
      const body = await reader.read(request.raw);
      const messages = format && scanMessages(body, format);
      await (messages
        ? acceptMessages(inlets, messages, envelope)
        : acceptDocument(inlets, body, mime.extension(mediaType) || 'bin', envelope));
      reply.code(202);
      return { accepted: messages?.count ?? 1 };
    } finally {
      reader.release();
    }
  });
};

function idsIn({ query }: FastifyRequest, sender: Caller): string[] {
  const given = (query as Record<string, string | string[] | undefined>)['firehose-ids'] ?? '';
  const ids = (String(given).match(/[^,\s]+/g) ?? []).filter((id, index, all) => all.indexOf(id) === index);
  if (ids.length === 0 || ids.length > MAX_FIREHOSES_PER_REQUEST)
    throw new HttpError(
      400,
      `firehose-ids must name from 1 to ${MAX_FIREHOSES_PER_REQUEST} firehoses, as in ?firehose-ids=ID1,ID2.`,
    );
  const forbidden = sender.role !== 'admin' && ids.find((id) => !sender.firehoses.includes(id));
  if (forbidden) throw new HttpError(403, `firehose-ids: this token may not send to "${forbidden.slice(0, 60)}".`);
  return ids;
}

function contentTypeOf({ 'content-type': contentType }: IncomingHttpHeaders): string {
  if (contentType) return contentType;
  throw new HttpError(415, 'Content-Type is missing. Use application/json for messages, or the type of the file.');
}

function envelopeOf(headers: IncomingHttpHeaders): Envelope {
  const { 'file-path': path, 'idempotency-key': key } = headers as Record<string, string | undefined>;
  if (key && key.length > MAX_IDEMPOTENCY_KEY_LENGTH)
    throw new HttpError(400, `Idempotency-Key must be at most ${MAX_IDEMPOTENCY_KEY_LENGTH} characters long.`);
  return {
    filePath: path ? filePathIn(path) : undefined,
    idempotency: key ? { key, lifeMs: KEY_LIFE_MS.http } : undefined,
  };
}

/** Node gives a header's bytes as Latin-1. */
function filePathIn(header: string): string {
  const path = Buffer.from(header, 'latin1').toString().replace(/^\.\//, '');
  const fault = path.includes('\uFFFD') ? 'must be in UTF-8' : faultOfFilePath(path);
  if (fault) throw new HttpError(400, `file-path ${fault}.`);
  return path;
}
