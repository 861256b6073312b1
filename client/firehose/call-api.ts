import { interruption } from '../interruption.js';
import { ApiCaller, type ApiRequest } from '../library/api-caller.js';

/** Calls the API that the environment names. Ctrl-C ends the call. */
export const callApi = <Reply>(method: string, path: string, request?: ApiRequest): Promise<Reply> =>
  new ApiCaller().call(method, path, { ...request, signal: interruption() });
