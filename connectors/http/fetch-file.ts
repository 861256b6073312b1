import { extension as extensionOfType } from 'mime-types';
import { extensionOf } from '../../domain/remote-paths.js';
import { withHttpDownload } from '../../platform/http/download.js';
import type { OAuth2Settings } from '../../platform/http/oauth2-schema.js';
import { AccessTokens } from '../../platform/http/oauth2.js';
import type { FetchedFile, Validators } from '../contracts/place.js';

const DATA_EXTENSION = /\.(csv|tsv|txt|xlsx|xml|json|jsonl|ndjson|gz|zip|pgp|gpg|asc)$/i;

export function fetchFile<T>(
  { url, headers = {}, oauth2 }: { url: string; headers?: Record<string, string>; oauth2?: OAuth2Settings },
  { validators = {}, signal }: { validators?: Validators; signal: AbortSignal },
  consume: (file?: FetchedFile) => Promise<T>,
): Promise<T> {
  const tokens = oauth2 && new AccessTokens(oauth2, signal);
  const advice = {
    unauthorized: oauth2 ? "Check the client's scope and rights." : 'Check headers.',
    missing: 'Check url.',
  };
  return withHttpDownload(
    { url, headers, tokens, advice, conditions: validators, signal },
    ({ status, header }, body) => {
      if (status === 304) return consume();
      const { host, pathname } = new URL(url);
      const [contentType, etag, modified] = [header('content-type'), header('etag'), header('last-modified')];
      const [fromPath, fromType] = [extensionOf(pathname), `.${extensionOfType(contentType ?? '') || ''}`];
      return consume({
        extension: [fromPath, fromType].find((extension) => DATA_EXTENSION.test(extension)) ?? fromPath,
        size: header('content-encoding') ? undefined : Number(header('content-length')) || undefined,
        validators: { ...(etag && { 'if-none-match': etag }), ...(modified && { 'if-modified-since': modified }) },
        body,
        report: {
          line: `${host} answers ${status}, with ${contentType ?? 'no content type'}`,
          facts: { host, status, contentType },
        },
      });
    },
  );
}
