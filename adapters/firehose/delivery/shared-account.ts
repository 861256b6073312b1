import pLimit from 'p-limit';
import { addressOf } from '../../sftp/login/hop.js';
import type { StoreServices } from '../../services.js';
import { storedPins } from '../../store/host-key-pins.js';
import { connectionOf, listFirehoses, type Firehose } from '../firehoses.js';
import { ledgerOf, troubleOf } from '../ledgers.js';

/** Whether another firehose may have had files open through this one's account since `sinceMs`, on any worker. */
export async function isAccountBusy({ store, vault }: StoreServices, firehose: Firehose, sinceMs: number) {
  const serverOf = async ({ config }: Firehose) => {
    const address = addressOf(connectionOf(config));
    return (await storedPins(store).get(address))?.fingerprint ?? address.toLowerCase();
  };
  const { username } = connectionOf(firehose.config);
  const server = await serverOf(firehose);
  const namesakes = (await listFirehoses(vault)).filter(
    ({ id, config }) => id !== firehose.id && connectionOf(config).username === username,
  );
  const verdicts = await pLimit(8).map(namesakes, async (other) => {
    if ((await serverOf(other)) !== server) return false;
    const ledger = await ledgerOf(store, other.id).refresh();
    const trouble = troubleOf(ledger, other);
    const isAtRest = trouble !== undefined && Date.now() < (trouble.nextTryMs ?? Infinity);
    return (ledger.outbox.size > 0 && !isAtRest) || ledger.recent.some(({ settledMs }) => settledMs >= sinceMs);
  });
  return verdicts.includes(true);
}
