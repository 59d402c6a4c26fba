// Command example holds a conversation that goes on from run to run, on a scripted model.
//
//	sessiondb serve ./sessions &
//	go run ./example unix://./sessions Leeds
package main

import (
	"context"
	"fmt"
	"iter"
	"log"
	"os"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/runner"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/genai"

	sessiondb "sessiondb/clients/go"
)

// scripted calls the tool for the city that the user named, and then answers with a picture.
type scripted struct{}

func (scripted) Name() string { return "scripted" }

func (scripted) GenerateContent(_ context.Context, request *model.LLMRequest, _ bool) iter.Seq2[*model.LLMResponse, error] {
	last := request.Contents[len(request.Contents)-1].Parts[0]
	parts := []*genai.Part{genai.NewPartFromFunctionCall("get_weather", map[string]any{"city": last.Text})}
	if last.FunctionResponse != nil {
		parts = []*genai.Part{genai.NewPartFromText("It is cloudy."), genai.NewPartFromBytes([]byte{0xfb, 0xff, 0xfe}, "image/png")}
	}
	return func(yield func(*model.LLMResponse, error) bool) {
		yield(&model.LLMResponse{Content: genai.NewContentFromParts(parts, genai.RoleModel)}, nil)
	}
}

type query struct {
	City string `json:"city"`
}

func getWeather(ctx agent.Context, query query) (map[string]any, error) {
	for _, counter := range []string{"queries", "user:queries", "app:queries"} {
		value, _ := ctx.State().Get(counter)
		count, _ := value.(float64)
		if err := ctx.State().Set(counter, count+1); err != nil {
			return nil, err
		}
	}
	return map[string]any{"sky": "cloudy"}, ctx.State().Set("last_city", query.City)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: example LOCATION CITY")
	}
	ctx, sessions := context.Background(), must(sessiondb.New(os.Args[1], sessiondb.Options{}))
	weather := must(functiontool.New(functiontool.Config{Name: "get_weather", Description: "Gives a city's weather."}, getWeather))
	forecaster := must(llmagent.New(llmagent.Config{Name: "forecaster", Model: scripted{}, Tools: []tool.Tool{weather}}))
	run := must(runner.New(runner.Config{AppName: "weather", Agent: forecaster, SessionService: sessions, AutoCreateSession: true}))
	for event, err := range run.Run(ctx, "mei", "trip", genai.NewContentFromText(os.Args[2], genai.RoleUser), agent.RunConfig{}) {
		must(event, err)
	}

	stored := must(sessions.Get(ctx, &session.GetRequest{AppName: "weather", UserID: "mei", SessionID: "trip"})).Session
	for event := range stored.Events().All() {
		for _, part := range event.Content.Parts {
			switch {
			case part.FunctionCall != nil:
				fmt.Println(event.Author, "calls", part.FunctionCall.Name, part.FunctionCall.Args)
			case part.InlineData != nil:
				fmt.Printf("%s shows %x\n", event.Author, part.InlineData.Data)
			case part.Text != "":
				fmt.Println(event.Author, "says", part.Text)
			}
		}
	}
	for _, name := range []string{"last_city", "queries", "user:queries", "app:queries"} {
		fmt.Println(name, "=", must(stored.State().Get(name)))
	}
}
