import { INTERNAL } from '../../domain/layout.js';
import { cachedPerStore, Journal } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import { applyAlertEvent, noAlerts, type AlertEvent, type AlertState } from './incidents.js';

export type AlertJournal = Journal<AlertState, AlertEvent>;

/** The open incidents and the notices still to be sent, which all workers share. */
export const alertJournal = (store: Store): AlertJournal =>
  new Journal(store, `${INTERNAL}alerts/`, {
    restore: (saved) => saved ?? noAlerts(),
    save: (state) => state,
    apply: applyAlertEvent,
  });

const cachedAlerts = cachedPerStore(alertJournal);

export const readAlertState = (store: Store) => cachedAlerts(store, '').refresh();
