package format

import "strings"

// A series' name is its three parts joined by a zero byte. The bytes 0 and 1
// inside a part are escaped, so no two series share a name, and names sort as
// their parts do.
const (
	Separator = "\x00"
	escape    = 1
)

var unescaper = strings.NewReplacer("\x01\x01", "\x00", "\x01\x02", "\x01")

// AppendName appends the name of a series.
func AppendName[T string | []byte](dst []byte, site, meter, address T) []byte {
	dst = append(AppendPart(dst, site), Separator...)
	dst = append(AppendPart(dst, meter), Separator...)
	return AppendPart(dst, address)
}

// AppendPart appends a site, meter or address as names spell it.
func AppendPart[T string | []byte](dst []byte, part T) []byte {
	for i := range len(part) {
		if c := part[i]; c > escape {
			dst = append(dst, c)
		} else {
			dst = append(dst, escape, c+1)
		}
	}
	return dst
}

// SplitName is the inverse of AppendName.
func SplitName(name string) (site, meter, address string) {
	site, rest, _ := strings.Cut(name, Separator)
	meter, address, _ = strings.Cut(rest, Separator)
	if strings.IndexByte(name, escape) < 0 {
		return site, meter, address
	}
	return unescaper.Replace(site), unescaper.Replace(meter), unescaper.Replace(address)
}
