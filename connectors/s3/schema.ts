import { z } from 'zod';
import { secret } from '../../platform/schemas/secrets.js';
import { connectionLimitsShape } from '../connection-settings.js';
import { directoryShape } from '../directory-settings.js';

const sentTo = ['output.s3.endpoint'];
const ENDPOINT = /^https?:\/\/[^\s/@?#]+\/?$/;

export const REGION = /^[a-z0-9][\w-]{0,62}$/i;

/** Sources and firehoses share these settings. */
export const bucketShape = {
  endpoint: z
    .string()
    .refine(
      (url) => ENDPOINT.test(url) && URL.canParse(url),
      'expected a URL with no path, such as https://s3.example.com',
    )
    .optional()
    .describe('Quayside connects to the S3 server at this URL, which has no path. The default is Amazon S3.'),
  region: z
    .string()
    .regex(REGION, 'expected a region, such as eu-west-1')
    .optional()
    .describe('The bucket is in this region. The default is the region that the server names, or else `us-east-1`.'),
  bucket: z
    .string()
    .regex(
      /^[a-z0-9][\w.-]{2,254}$/i,
      "expected only the bucket's name, such as acme-drop. A folder goes in directory, or in a firehose's file.path",
    )
    .describe('Quayside uses the bucket with this name.'),
  // Logs and errors show it, as they do a user name.
  access_key: secret(z.string().regex(/^[!-~]+$/, 'expected an access key, with no spaces'), {
    sentTo,
    texts: () => [],
  })
    .optional()
    .describe('Quayside logs in with this access key. Give it with `secret_key`, or else set `credentials`.'),
  secret_key: secret(z.string().min(1), { sentTo }).optional().describe('This is the secret of `access_key`.'),
  credentials: z
    .enum(['aws'])
    .optional()
    .describe(
      "With `aws`, Quayside takes short-lived credentials from the worker's role or web identity, and renews them.",
    ),
  stall_timeout: connectionLimitsShape.stall_timeout,
};

export type Bucket = z.output<z.ZodObject<typeof bucketShape>>;

export const LOGIN_RULE = 'give either access_key and secret_key, or credentials: aws';

export const hasOneLogin = ({ access_key, secret_key, credentials }: Bucket): boolean =>
  Boolean(credentials ? !access_key && !secret_key : access_key && secret_key);

export const s3SourceSchema = z
  .strictObject({
    ...bucketShape,
    ...directoryShape,
    directory: directoryShape.directory.describe(
      'Quayside downloads the objects whose keys start with this folder, such as `acme/`. The default is the top of the bucket.',
    ),
  })
  .refine(hasOneLogin, LOGIN_RULE);

export const endpointOf = ({ endpoint }: Bucket, region?: string): string =>
  endpoint ??
  (region ? `https://s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}` : 'https://s3.amazonaws.com');

/** Leaves out Amazon's region, because a bucket's name is unique across them. */
export const addressOf = (bucket: Bucket): string => `${new URL(endpointOf(bucket)).host}/${bucket.bucket}`;
