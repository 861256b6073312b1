interface Files {
  rename(from: string, to: string): Promise<unknown>;
  remove(path: string): Promise<unknown>;
}

/**
 * For a server that will not rename one file over another. The old file is renamed away first, so a server that cannot
 * rename at all fails before anything is lost.
 */
export async function replaceFile(
  files: Files,
  from: string,
  to: string,
  ignoreRefusal: (error: unknown) => undefined,
): Promise<void> {
  const aside = `${from}.replaced`;
  await files.remove(aside).catch(ignoreRefusal);
  await files.rename(to, aside);
  try {
    await files.rename(from, to);
  } catch (error) {
    await files.rename(aside, to).catch(ignoreRefusal);
    throw error;
  }
  await files.remove(aside).catch(ignoreRefusal);
}
