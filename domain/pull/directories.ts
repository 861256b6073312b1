import type { SftpSettings } from '../schemas/source.js';

export const DEFAULT_ROOT = '/data/to/startflow';

export const joinRemote = (directory: string, name: string): string => `${directory.replace(/\/+$/, '')}/${name}`;

/** Where a source's files may be, in the order to try. Some partners double the underscore after the country. */
export function candidateDirectories({
  directory,
  business_unit: unit = '',
  root = DEFAULT_ROOT,
}: Pick<SftpSettings, 'directory' | 'business_unit' | 'root'>): string[] {
  if (directory !== undefined) return [directory];
  const country = unit.replace(/_.*/, '');
  return [...new Set([unit, unit.replace('_', '__')])].map((name) => joinRemote(root, `${country}/${name}`));
}
