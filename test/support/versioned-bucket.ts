import type { StoreSettings } from '../../platform/settings.js';
import { createMinioClient } from '../../platform/store/minio-client.js';

interface ListedVersion {
  name: string;
  versionId: string;
  isDeleteMarker?: boolean;
}

const reescaped = (key: string): string =>
  encodeURIComponent(decodeURIComponent(key.replaceAll('+', ' '))).replace(
    /[!'()*]/g,
    (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`,
  );

/**
 * Turns versioning on. The function that it gives undoes every deletion since then, and resolves to the keys that came
 * back: the bucket is then what a replica would be that was sent all writes and no deletion.
 */
export async function keepDeletedObjects(settings: StoreSettings): Promise<() => Promise<string[]>> {
  const client = createMinioClient(settings);
  await client.setBucketVersioning(settings.bucket, { Status: 'Enabled' });
  return async () => {
    const versions: ListedVersion[] = [];
    // minio's own paging leaves the key marker half escaped, and so signs the second page wrongly.
    for (let markers = {}, isTruncated = true; isTruncated;) {
      const options = { Delimiter: '', MaxKeys: 1_000, IncludeVersion: true, ...markers };
      const page = await client.listObjectsQuery(settings.bucket, '', '', options);
      versions.push(...(page.objects as ListedVersion[]));
      isTruncated = Boolean(page.isTruncated);
      markers = { keyMarker: reescaped(page.keyMarker ?? ''), versionIdMarker: page.versionIdMarker };
    }
    const deletions = versions.filter(({ isDeleteMarker }) => isDeleteMarker);
    await client.removeObjects(
      settings.bucket,
      deletions.map(({ name, versionId }) => ({ name, versionId })),
    );
    return [...new Set(deletions.map(({ name }) => name))];
  };
}
