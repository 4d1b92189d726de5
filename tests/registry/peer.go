// Checks a registry with the code of Go's checksum database: peer DIR VKEY PROOF...
package main

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type folder string

func (folder) Height() int                     { return 8 }
func (folder) SaveTiles([]tlog.Tile, [][]byte) {}

func (f folder) ReadTiles(tiles []tlog.Tile) (data [][]byte, err error) {
	// Go's paths name the height, and call entry bundles "data".
	rename := strings.NewReplacer("tile/8/data/", "tile/entries/", "tile/8/", "tile/")
	for _, tile := range tiles {
		data = append(data, must(os.ReadFile(string(f)+"/"+rename.Replace(tile.Path()))))
	}
	return data, nil
}

func open(text string, key note.Verifier) tlog.Tree {
	lines := strings.Split(must(note.Open([]byte(text), note.VerifierList(key))).Text, "\n")
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

func main() {
	dir, key := folder(os.Args[1]), must(note.NewVerifier(os.Args[2]))
	tree := open(string(must(os.ReadFile(os.Args[1]+"/checkpoint"))), key)
	tiles := tlog.TileHashReader(tree, dir)

	// Build the tree from the entries alone, and compare every tile with what Go would write.
	var stored []tlog.Hash
	built := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, err error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return hashes, nil
	})
	count := int64(0)
	for _, tile := range tlog.NewTiles(8, 0, tree.N) {
		if tile.W < 256 && tile.W != int(tree.N>>(8*tile.L))%256 {
			continue // A partial tile of a smaller tree.
		}
		if tile.L == 0 {
			data := must(dir.ReadTiles([]tlog.Tile{{H: 8, L: -1, N: tile.N, W: tile.W}}))[0]
			for ; len(data) > 0; count++ {
				end := 2 + int(binary.BigEndian.Uint16(data))
				stored = append(stored, must(tlog.StoredHashes(count, data[2:end], built))...)
				data = data[end:]
			}
		}
		if string(must(tlog.ReadTileData(tile, built))) != string(must(dir.ReadTiles([]tlog.Tile{tile}))[0]) {
			log.Fatal("another tile: ", tile.Path())
		}
	}
	if must(tlog.TreeHash(count, built)) != tree.Hash {
		log.Fatal("another root")
	}

	for _, path := range os.Args[3:] {
		head, checkpoint, _ := strings.Cut(string(must(os.ReadFile(path))), "\n\n")
		lines, old := strings.Split(head, "\n"), open(checkpoint, key)
		entry := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra ")))
		index := must(strconv.ParseInt(strings.TrimPrefix(lines[2], "index "), 10, 64))
		var proof tlog.RecordProof
		for _, line := range lines[3:] {
			proof = append(proof, must(tlog.ParseHash(line)))
		}
		check(tlog.CheckRecord(proof, old.N, old.Hash, index, tlog.RecordHash(entry)))
		check(tlog.CheckTree(must(tlog.ProveTree(tree.N, old.N, tiles)), tree.N, tree.Hash, old.N, old.Hash))
	}
	fmt.Printf("%d entries, %d proofs\n", count, len(os.Args[3:]))
}
