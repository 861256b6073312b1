import assert from 'node:assert/strict';
import { Line } from '#dist/connectors/ftp/line.js';

describe('a passive port that the server cannot open', () => {
  const refusal = { code: 425, message: '425 EPSV: Address already in use' };
  const granted = { code: 229, message: '229 Entering Extended Passive Mode (|||12345|)' };
  const portAfter = (replies) => new Line({ address: 'partner', request: async () => replies.shift() }, {}).takePort();

  it('is asked for again, but not without end', async () => {
    assert.equal(await portAfter([refusal, refusal, granted]), 12_345);
    await assert.rejects(portAfter([refusal, refusal, refusal, refusal, granted]), { type: 'NetworkError' });
  });
});
