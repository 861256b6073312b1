import assert from 'node:assert/strict';
import { endpointOf, s3SourceSchema } from '#dist/connectors/s3/schema.js';

describe('the settings of a bucket', () => {
  const role = { bucket: 'books', credentials: 'aws' };

  it("default to Amazon's endpoint for the region", () => {
    assert.deepEqual(
      ['eu-west-1', 'cn-north-1'].map((region) => endpointOf(s3SourceSchema.parse(role), region)),
      ['https://s3.eu-west-1.amazonaws.com', 'https://s3.cn-north-1.amazonaws.com.cn'],
    );
  });

  it('are refused if they would name another host or bucket, or no single login', () => {
    for (const wrong of [
      { endpoint: 's3.example.com' },
      { endpoint: 'https://s3.example.com/books' },
      { endpoint: 'https://key:secret@s3.example.com' },
      { region: 'example.com/' },
      { bucket: 's3://books' },
      { bucket: 'books/in' },
      { credentials: undefined },
      { credentials: undefined, access_key: 'key' },
      { access_key: 'key', secret_key: 'secret' },
    ])
      assert.equal(s3SourceSchema.safeParse({ ...role, ...wrong }).success, false, JSON.stringify(wrong));
  });
});
