package server

import (
	"context"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// FirstKey returns the index of the word that decides a command's slot, or 0 if none does.
//
// COMMAND GETKEYS has the server apply its key specifications, or before Redis 7
// its built-in rules. It leaves out what is hashed like a key without being one,
// such as a sharded channel, whose position COMMAND INFO gives.
func FirstKey(ctx context.Context, client *goredis.Client, words []string) (int, error) {
	arguments := make([]any, len(words))
	for i, word := range words {
		arguments[i] = word
	}
	keys, err := client.CommandGetKeys(ctx, arguments...).Result()
	if len(keys) > 0 {
		return slices.Index(words[1:], keys[0]) + 1, nil
	}
	if err != nil && !strings.Contains(err.Error(), "no key arguments") {
		return 0, err
	}
	info := goredis.NewCommandsInfoCmd(ctx, "COMMAND", "INFO", words[0])
	if err := client.Process(ctx, info); err != nil {
		return 0, err
	}
	for _, command := range info.Val() {
		return int(command.FirstKeyPos), nil
	}
	return 0, nil
}
