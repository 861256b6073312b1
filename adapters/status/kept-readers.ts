import { alertJournal } from '../alerts/alert-journal.js';
import { Ledger } from '../history/ledger.js';
import { kept } from '../kept.js';
import type { Store } from '../store/store.js';

const keptLedger = kept((store, source) => new Ledger(store, source));
const keptAlerts = kept(alertJournal);

export async function feedsOfSource(store: Store, source: string): Promise<Ledger['feeds']> {
  const ledger = keptLedger(store, source);
  await ledger.refresh();
  return ledger.feeds;
}

export const readAlertState = (store: Store) => keptAlerts(store, '').refresh();
