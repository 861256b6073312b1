export const MAX_RECIPIENTS = 4;

/** A session key for each recipient and one signature, at 2 KiB each with the largest RSA keys, and the headers. */
const FIXED_BYTES = 12 * 1024;
/** Each of two layers spends at most one byte on the length of 512. */
const BYTES_PER_EXTRA_BYTE = 200;

/** The most that `encryptFile` adds to a file of this size or less, signature included. */
export const encryptionOverheadBytes = (plainBytes: number): number =>
  FIXED_BYTES + Math.ceil(plainBytes / BYTES_PER_EXTRA_BYTE);
