/** In quayside.yaml each of these may be given as `<name>_file`: a path whose text is read at `apply`. */
export const FILE_SETTINGS = ['private_key', 'known_hosts', 'verify_key'];
