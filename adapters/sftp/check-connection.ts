import type { Connection } from '../../domain/schemas/connection.js';
import { routeOf } from './login/hop.js';

/** Finds, without connecting, what would make every login fail. Throws `BadConfiguration`. */
export function checkConnectionSettings(connection: Connection): void {
  routeOf(connection);
}
