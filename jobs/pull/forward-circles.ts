import { posix } from 'node:path';
import type { FolderPlace } from '../../connectors/contracts/place.js';
import { nameOfDocument, pathOf } from '../firehose/names.js';
import { fileSettingsOf, placeOfFirehose, type FirehoseConfig } from '../firehose/schema.js';
import { exampleName } from '../sources/file-patterns.js';
import { firehoseChooser } from '../sources/forward-rules.js';
import { placeOfSource, type Source } from '../sources/schema.js';
import { wantedFeedChooser } from './choose-files.js';

/** A path in the form in which two places can be compared, as far as their settings tell. */
function locate({ partner, username, root }: FolderPlace, path: string): string {
  const within = root ? posix.resolve(root, path) : `${username}/${path.startsWith('/') ? 'top' : 'login'}/${path}`;
  return posix.join('/', partner.address.toLowerCase(), within);
}

/** Gives the name under which the source would fetch the file at a location, if it would. */
function nameFinder(source: Source): (location: string) => string | undefined {
  const place = placeOfSource(source);
  if (!place || !('selection' in place)) return () => undefined;
  const { selection } = place;
  const feedOf = wantedFeedChooser(source, selection);
  const directories = selection.directories.map((directory) => locate(place, directory));
  const isFetched = (name: string) =>
    !name.startsWith('../') && (selection.recursive || !name.includes('/')) && feedOf(name) !== undefined;
  return (location) => directories.map((directory) => posix.relative(directory, location)).find(isFetched);
}

/**
 * Follows a file that fits each rule of `forward`, from source to source. Returns the ways on which a source would forward
 * its own file to the same firehose again, each as the sources and firehoses in turn.
 */
export function forwardCircles(sources: Source[], firehoses: Map<string, FirehoseConfig>): string[][] {
  const stations = sources
    .filter(({ forward }) => forward)
    .map((source) => ({ source, nameAt: nameFinder(source), firehosesFor: firehoseChooser(source) }));
  type Station = (typeof stations)[number];

  function nextHops(id: string, name: string): [Station, string, string][] {
    const config = firehoses.get(id);
    if (!config) return [];
    const location = locate(placeOfFirehose(config), pathOf(nameOfDocument(fileSettingsOf(config), undefined, name)));
    return stations.flatMap((station) => {
      const found = station.nameAt(location);
      return found ? station.firehosesFor(found).map((to): [Station, string, string] => [station, to, found]) : [];
    });
  }

  function circleFrom(start: Station, first: string, example: string): string[] | undefined {
    const seen = new Set<string>();
    const ways = [{ steps: [start.source.name, first], id: first, name: example }];
    // The loop also reaches the ways that it adds.
    for (const { steps, id, name } of ways) {
      for (const [station, to, found] of nextHops(id, name)) {
        if (station === start && to === first) return [...steps, start.source.name];
        const hop = `${station.source.name} ${to}`;
        if (!seen.has(hop)) ways.push({ steps: [...steps, station.source.name, to], id: to, name: found });
        seen.add(hop);
      }
    }
    return undefined;
  }

  return stations.flatMap((station) => {
    const { forward = [] } = station.source;
    const circles = forward.map(({ match, firehose }) => circleFrom(station, firehose, exampleName(match)));
    return circles.filter((circle) => circle !== undefined).slice(0, 1);
  });
}
