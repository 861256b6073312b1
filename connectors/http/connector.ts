import { z } from 'zod';
import { headersSchema } from '../../platform/http/headers.js';
import { oauth2Schema } from '../../platform/http/oauth2-schema.js';
import { partnerAt } from '../../platform/partner-watch.js';
import { secret, secretsInUrl } from '../../platform/schemas/secrets.js';
import type { PlaceConnector } from '../contracts/place.js';
import type { TargetConnector } from '../contracts/target.js';
import { httpSchema } from './schema.js';

export const http: TargetConnector<typeof httpSchema> = {
  schema: httpSchema.describe('Quayside sends each change to an HTTP API, as one request.'),
  targetOf: (settings) => ({
    identity: 'http',
    name: new URL(settings.create.url).host,
    partner: partnerAt(settings.create.url),
    needsKey: settings.update !== undefined,
    check: async () => (await import('./check-hosts.js')).checkHosts(settings),
    open: async (_reading, context) => new (await import('./writer.js')).HttpWriter(settings, context),
  }),
};

const sourceShape = {
  url: secret(z.url({ protocol: /^https?$/, error: 'expected an http or https URL' }), { texts: secretsInUrl })
    .optional()
    .describe('The source downloads one file from this HTTP or HTTPS URL.'),
  headers: headersSchema
    .optional()
    .describe(
      'Quayside sends these HTTP headers with the request for `url`. After a redirect to another origin, it ' +
        'leaves them out.',
    ),
  oauth2: oauth2Schema
    .optional()
    .describe(
      'Quayside gets an OAuth2 access token with these settings, renews it, and sends it as the `Authorization` ' +
        'header of the request for `url`. After a redirect to another origin, it leaves the token out.',
    ),
};

export const url: PlaceConnector<typeof sourceShape, undefined> = {
  sourceShape,
  placeOfSource({ url, headers, oauth2 }) {
    if (url === undefined) return undefined;
    const { host } = new URL(url);
    return {
      name: host,
      partner: partnerAt(url),
      account: [host, oauth2 ? [url, headers, oauth2] : [url, headers]],
      fetch: async (options, consume) =>
        (await import('./fetch-file.js')).fetchFile({ url, headers, oauth2 }, options, consume),
    };
  },
  output: undefined,
};
