import { z } from 'zod';

/** The name of a source, a feed or a business unit. It becomes part of keys and paths. */
export const nameSchema = z
  .string()
  .max(100)
  .regex(
    /^[\p{L}\p{N}_][\p{L}\p{N}_.-]*$/u,
    'a name may contain only letters, digits, "_", "-" and ".", and must not start with "-" or "."',
  );
