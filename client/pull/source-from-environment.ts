import { QuaysideError } from '../../domain/failures.js';
import { readTextFile } from '../../formats/text-file.js';
import { sourceSchema, type Source } from '../../jobs/sources/schema.js';
import type { Environment } from '../../platform/settings.js';

const VARIABLES: Record<string, string> = {
  host: 'SFTP_HOST',
  port: 'SFTP_PORT',
  username: 'SFTP_USERNAME',
  password: 'SFTP_PASSWORD',
  passphrase: 'SFTP_PASSPHRASE',
  host_key: 'SFTP_HOST_KEY',
  business_unit: 'BUSINESS_UNIT',
  root: 'SFTP_ROOT',
  attempts: 'SFTP_MAX_ATTEMPTS',
  base_delay: 'SFTP_BASE_DELAY',
  max_delay: 'SFTP_MAX_DELAY',
};

/** The source that `quayside download` pulls. It lives in this process only. */
export async function sourceFromEnvironment(env: Environment): Promise<Source> {
  const required = [
    'SFTP_HOST',
    'SFTP_USERNAME',
    ...(env.SFTP_PRIVATE_KEY_FILE ? [] : ['SFTP_PASSWORD']),
    'BUSINESS_UNIT',
  ];
  const missing = required.filter((name) => !env[name]);
  if (missing.length > 0)
    throw new QuaysideError('BadConfiguration', `Set ${missing.join(', ')}, in the environment or in .env.`);

  const text = (setting: string) => env[VARIABLES[setting] ?? ''] || undefined;
  const number = (setting: string) => text(setting) && Number(text(setting));
  const seconds = (setting: string) => text(setting)?.replace(/^[\d.]+$/, '$&s');
  const parsed = sourceSchema.safeParse({
    sftp: {
      ...Object.fromEntries(
        ['host', 'username', 'password', 'passphrase', 'host_key', 'business_unit', 'root'].map((setting) => [
          setting,
          text(setting),
        ]),
      ),
      port: number('port'),
      private_key: env.SFTP_PRIVATE_KEY_FILE ? await readTextFile(env.SFTP_PRIVATE_KEY_FILE) : undefined,
    },
    retry: { attempts: number('attempts'), base_delay: seconds('base_delay'), max_delay: seconds('max_delay') },
  });
  if (!parsed.success) {
    const problems = parsed.error.issues.map(
      ({ path, message }) => `${VARIABLES[String(path[1])] ?? path.join('.')}: ${message}`,
    );
    throw new QuaysideError('BadConfiguration', problems.join('\n'));
  }
  return { name: parsed.data.sftp?.business_unit ?? '', ...parsed.data };
}
