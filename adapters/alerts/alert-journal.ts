import { INTERNAL } from '../../domain/layout.js';
import { applyAlertEvent, noAlerts, type AlertEvent, type AlertState } from '../../domain/status/incidents.js';
import { Journal } from '../store/journal.js';
import type { Store } from '../store/store.js';

export type AlertJournal = Journal<AlertState, AlertEvent>;

/** The open incidents and the notices still to be sent, which all workers share. */
export const alertJournal = (store: Store): AlertJournal =>
  new Journal(store, `${INTERNAL}alerts/`, {
    restore: (saved) => saved ?? noAlerts(),
    save: (state) => state,
    apply: applyAlertEvent,
  });
