import { requireInstallation } from '../../platform/settings.js';
import { interruption } from '../interruption.js';
import { ApiCaller, type ApiRequest } from '../library/api-caller.js';
import { findHomeApi } from '../library/home-api.js';
import { userName } from '../user.js';

/** Calls the API in QUAYSIDE_URL, or else the one that was started with this QUAYSIDE_HOME. */
export async function apiCaller(): Promise<ApiCaller> {
  if (!process.env.QUAYSIDE_URL && !(await findHomeApi())) requireInstallation();
  return new ApiCaller({ user: userName() });
}

/** Ctrl-C ends the call. */
export const callApi = async <Reply>(method: string, path: string, request?: ApiRequest): Promise<Reply> =>
  (await apiCaller()).call(method, path, { signal: interruption(), ...request });
