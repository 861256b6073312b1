import { TextDecoder } from '@exodus/bytes/encoding.js';

const WINDOWS_1252 = new TextDecoder('windows-1252');

/** HTML's names for the characters from each code on. A dash stands for a character with no name. */
const NAMES = {
  0x22: 'quot - - - amp apos',
  0x3c: 'lt - gt',
  0x80: `euro - sbquo fnof bdquo hellip dagger Dagger circ permil Scaron lsaquo OElig - - - - lsquo rsquo ldquo rdquo
  bull ndash mdash tilde trade scaron rsaquo oelig - - Yuml nbsp iexcl cent pound curren yen brvbar sect uml copy
  ordf laquo not shy reg macr deg plusmn sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12
  frac34 iquest Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc
  Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave
  aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml igrave iacute icirc iuml eth ntilde ograve
  oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml yacute thorn yuml`,
  0x391: `Alpha Beta Gamma Delta Epsilon Zeta Eta Theta Iota Kappa Lambda Mu Nu Xi Omicron Pi Rho - Sigma Tau Upsilon Phi
  Chi Psi Omega - - - - - - - alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi
  rho sigmaf sigma tau upsilon phi chi psi omega`,
  0x2264: 'le ge',
};

const CODES = new Map(
  Object.entries(NAMES).flatMap(([first, names]) => names.split(/\s+/).map((name, at) => [name, Number(first) + at])),
);

/** As in a browser, the codes 128 to 159 are those of Windows-1252. An unknown name stays as it is written. */
export const decodeEntities = (text: string): string =>
  text.replace(/&(?:#(\d{1,7}|x[\da-f]{1,6})|(\w+));/gi, (whole, number: string | undefined, name: string) => {
    const code = number === undefined ? CODES.get(name) : Number(`0${number}`);
    if (code === undefined || code > 0x10ffff) return whole;
    return code < 256 ? WINDOWS_1252.decode(Uint8Array.of(code)) : String.fromCodePoint(code);
  });
