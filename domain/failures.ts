interface FailureKind {
  exitStatus: number;
  /** Whether the same work may succeed later with nothing changed on our side. */
  transient: boolean;
}

const TRANSIENT: FailureKind = { exitStatus: 1, transient: true };

export type FailureType = keyof typeof FAILURE_KINDS;

/** A failure as it is stored and shown. */
export interface Failure {
  type: FailureType;
  message: string;
}

const lasting = (exitStatus: number): FailureKind => ({ exitStatus, transient: false });

const FAILURE_KINDS = {
  BadConfiguration: lasting(2),
  NotFound: lasting(2),
  AuthenticationFailed: lasting(3),
  HostKeyMismatch: lasting(3),
  CertificateNotTrusted: lasting(3),
  /** The proxy wants another login, or forbids the address. The partner has seen nothing. */
  ProxyRefused: lasting(3),
  DirectoryNotFound: lasting(4),
  RetriesExhausted: lasting(5),
  FilesUnreadable: lasting(6),
  BadData: lasting(6),
  TooManyDeletions: lasting(6),
  FileIncomplete: lasting(6),
  FileOutOfOrder: lasting(6),
  FileResent: lasting(6),
  NeedsFeed: lasting(6),
  PartlyLoaded: lasting(6),
  LoadRefused: lasting(6),
  TargetEmptied: lasting(6),
  /** The server answered, and said no to one file or request. The connection is still good. */
  FileRefused: lasting(6),
  /** The other side cannot work with us as it is set up: no common algorithm, a login script, a table format. */
  Unsupported: lasting(1),
  StoreRefused: lasting(1),
  AlreadyRunning: lasting(1),
  NotRunning: lasting(1),
  Cancelled: lasting(1),
  NetworkError: TRANSIENT,
  Stalled: TRANSIENT,
  FileNotSteady: TRANSIENT,
  StoreUnavailable: TRANSIENT,
  Unexpected: TRANSIENT,
} satisfies Record<string, FailureKind>;

/** Its message says what happened, to what, and what to do. */
export class QuaysideError extends Error implements Failure {
  constructor(
    readonly type: FailureType,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.name = type;
  }
}

/** Finds our failure in an error, however many of Temporal's wrappers lie around it. */
export function failureOf(error: unknown): Failure {
  let message = String(error);
  for (let link = error; link instanceof Error; link = link.cause) {
    message = link.message || message;
    if ('type' in link && typeof link.type === 'string' && Object.hasOwn(FAILURE_KINDS, link.type)) {
      return { type: link.type as FailureType, message };
    }
    if (link.name === 'CancelledFailure' || link.name === 'AbortError')
      return { type: 'Cancelled', message: 'Cancelled.' };
  }
  return { type: 'Unexpected', message };
}

export const isFailure = (error: unknown, type: FailureType): boolean => failureOf(error).type === type;
export const isTransient = (failure: Failure): boolean => FAILURE_KINDS[failure.type].transient;
export const exitStatusOf = (failure: Failure): number => FAILURE_KINDS[failure.type].exitStatus;

/** For a `catch`: the server said no to one file, and the connection is still good. */
export function ignoreFileRefused(error: unknown): undefined {
  if (isFailure(error, 'FileRefused')) return undefined;
  throw error;
}
