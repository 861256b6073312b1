import type { Environment } from '../platform/settings.js';
import type { Stack } from '../test/support/stack.js';

/** Makes the stack's MinIO known to rclone as `store:`. */
export const rcloneStoreEnv = ({ env }: Pick<Stack, 'env'>): Environment => ({
  RCLONE_CONFIG: '',
  RCLONE_CONFIG_STORE_TYPE: 's3',
  RCLONE_CONFIG_STORE_PROVIDER: 'Minio',
  RCLONE_CONFIG_STORE_ENDPOINT: env.MINIO_ENDPOINT,
  RCLONE_CONFIG_STORE_ACCESS_KEY_ID: env.MINIO_ACCESS_KEY,
  RCLONE_CONFIG_STORE_SECRET_ACCESS_KEY: env.MINIO_SECRET_KEY,
  RCLONE_CONFIG_STORE_NO_CHECK_BUCKET: 'true',
  AWS_CA_BUNDLE: undefined,
});
