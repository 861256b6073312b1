import type { StoreSettings } from '../../adapters/settings.js';
import { createMinioClient } from '../../adapters/store/minio-client.js';

interface ListedVersion {
  name: string;
  versionId: string;
  isDeleteMarker?: boolean;
}

/**
 * Turns versioning on. The function that it gives undoes every deletion since then, and resolves to the keys that came
 * back: the bucket is then what a replica would be that was sent all writes and no deletion.
 */
export async function keepDeletedObjects(settings: StoreSettings): Promise<() => Promise<string[]>> {
  const client = createMinioClient(settings);
  await client.setBucketVersioning(settings.bucket, { Status: 'Enabled' });
  return async () => {
    const versions = (await client
      .listObjects(settings.bucket, '', true, { IncludeVersion: true })
      .toArray()) as ListedVersion[];
    const markers = versions.filter(({ isDeleteMarker }) => isDeleteMarker);
    await client.removeObjects(
      settings.bucket,
      markers.map(({ name, versionId }) => ({ name, versionId })),
    );
    return [...new Set(markers.map(({ name }) => name))];
  };
}
