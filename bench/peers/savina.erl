%% The Savina workloads of the Erlang peer. Their shapes are those of savina-kernels.js.
-module(savina).
-behaviour(gen_server).
-export([workloads/0, init/1, handle_call/3, handle_cast/2]).

-define(ACCOUNTS, 1000).
-define(PHILOSOPHERS, 20).
-define(BIG_ACTORS, 120).
-define(CHAMENEOS, 100).
-define(SINKS, 60).
-define(BUFFER_SIZE, 50).
-define(PRODUCERS, 40).
-define(LIST_CLIENTS, 20).
-define(QUEEN_WORKERS, 20).
-define(QUEEN_THRESHOLD, 4).
-define(TRAPEZOID_WORKERS, 100).
-define(BLOCKS, 6).

workloads() ->
    #{"banking" => fun banking/1, "philosophers" => fun philosophers/1, "big" => fun big/1,
      "chameneos" => fun chameneos/1, "counting" => fun(N) -> flood(1, N) end,
      "throughput" => fun(N) -> flood(?SINKS, N) end, "bounded-buffer" => fun bounded_buffer/1,
      "sorted-list" => fun sorted_list/1, "queens" => fun n_queens/1, "trapezoid" => fun trapezoid/1,
      "shortest-paths" => fun shortest_paths/1}.

next_random(Seed) -> (Seed * 75 + 74) rem 65537.
share(Count, Workers, Worker) -> (Count + Workers - 1 - Worker) div Workers.

%% Gives a tuple of Count processes. Each sends the caller its result.
spawn_all(Count, Body) ->
    Parent = self(),
    list_to_tuple([spawn(fun() -> Parent ! {result, self(), Body(Id)} end) || Id <- lists:seq(0, Count - 1)]).

at(Index, Pids) -> element(Index + 1, Pids).
tell_all(Pids, Message) -> [Pid ! Message || Pid <- tuple_to_list(Pids)].
sum_of_results(Pids) -> lists:sum([receive {result, Pid, Result} -> Result end || Pid <- tuple_to_list(Pids)]).

await_done(0) -> ok;
await_done(N) -> receive done -> await_done(N - 1) end.

%% Keeps a huge mailbox out of garbage collection.
expect_backlog() -> process_flag(message_queue_data, off_heap).

banking(N) ->
    expect_backlog(),
    Teller = self(),
    Accounts = spawn_all(?ACCOUNTS, fun(Id) -> Id * account(Teller, 0) end),
    order_transfers(Accounts, 1, N),
    await_done(N),
    tell_all(Accounts, close),
    sum_of_results(Accounts).

order_transfers(_, _, 0) -> ok;
order_transfers(Accounts, Seed, N) ->
    Source = Seed rem (?ACCOUNTS * 8 div 10),
    Target = Source + 1 + next_random(Seed) rem (?ACCOUNTS - 1 - Source),
    at(Source, Accounts) ! {transfer, at(Target, Accounts), 1 + Seed rem 100},
    order_transfers(Accounts, next_random(Seed), N - 1).

account(Teller, Balance) ->
    receive
        {transfer, Target, Amount} ->
            %% A new reference lets the receive skip the backlog.
            Ref = make_ref(),
            Target ! {deposit, self(), Ref, Amount},
            receive Ref -> Teller ! done end,
            account(Teller, Balance - Amount);
        {deposit, From, Ref, Amount} -> From ! Ref, account(Teller, Balance + Amount);
        close -> Balance
    end.

philosophers(N) ->
    Arbitrator = self(),
    Seats = spawn_all(?PHILOSOPHERS, fun(Seat) -> dine(Arbitrator, Seat, 0, share(N, ?PHILOSOPHERS, Seat)) end),
    arbitrate(Seats, 0, ?PHILOSOPHERS, 0).

dine(_, _, Meals, Meals) -> Meals;
dine(Arbitrator, Seat, Meals, Wanted) ->
    Arbitrator ! {hungry, Seat},
    receive
        true -> Arbitrator ! {done, Seat}, dine(Arbitrator, Seat, Meals + 1, Wanted);
        false -> dine(Arbitrator, Seat, Meals, Wanted)
    end.

forks(Seat) -> (1 bsl Seat) bor (1 bsl ((Seat + 1) rem ?PHILOSOPHERS)).

arbitrate(_, _, 0, Meals) -> Meals;
arbitrate(Seats, Taken, Seated, Meals) ->
    receive
        {hungry, Seat} ->
            MayEat = Taken band forks(Seat) =:= 0,
            at(Seat, Seats) ! MayEat,
            arbitrate(Seats, case MayEat of true -> Taken bor forks(Seat); false -> Taken end, Seated, Meals);
        {done, Seat} -> arbitrate(Seats, Taken bxor forks(Seat), Seated, Meals);
        {result, _, Eaten} -> arbitrate(Seats, Taken, Seated - 1, Meals + Eaten)
    end.

big(N) ->
    Sink = self(),
    Everyone = spawn_all(?BIG_ACTORS, fun(Id) ->
        receive {start, Actors} -> ping_next(Sink, Actors, Id, share(N, ?BIG_ACTORS, Id), next_random(Id), 0) end
    end),
    tell_all(Everyone, {start, Everyone}),
    await_done(?BIG_ACTORS),
    tell_all(Everyone, stop),
    sum_of_results(Everyone).

ping_next(Sink, Actors, Id, Left, Seed, Sum) ->
    case Left of 0 -> Sink ! done; _ -> at(Seed rem ?BIG_ACTORS, Actors) ! {ping, Id} end,
    answer_pings(Sink, Actors, Id, Left - 1, Seed, Sum).

answer_pings(Sink, Actors, Id, Left, Seed, Sum) ->
    receive
        {ping, From} -> at(From, Actors) ! {pong, Id}, answer_pings(Sink, Actors, Id, Left, Seed, Sum);
        {pong, From} -> ping_next(Sink, Actors, Id, Left, next_random(Seed), Sum + From);
        stop -> Sum
    end.

chameneos(N) ->
    Mall = self(),
    Creatures = spawn_all(?CHAMENEOS, fun(Id) -> visit(Mall, Id rem 3, 0) end),
    introduce(N),
    [receive {visit, Visitor, _} -> Visitor ! closed end || _ <- lists:seq(1, ?CHAMENEOS)],
    sum_of_results(Creatures).

introduce(0) -> ok;
introduce(N) -> receive {visit, First, _} -> receive Second -> First ! Second end end, introduce(N - 1).

visit(Mall, Colour, Meetings) ->
    Mall ! {visit, self(), Colour},
    receive
        {visit, Visitor, Other} ->
            New = case Other of Colour -> Colour; _ -> 3 - Colour - Other end,
            Visitor ! New,
            visit(Mall, New, Meetings + 1);
        closed -> Meetings;
        New -> visit(Mall, New, Meetings + 1)
    end.

flood(Count, N) ->
    Sinks = spawn_all(Count, fun(_) -> expect_backlog(), sink(0) end),
    deal(Sinks, 0, N),
    tell_all(Sinks, total),
    sum_of_results(Sinks).

deal(_, N, N) -> ok;
deal(Sinks, I, N) -> at(I rem tuple_size(Sinks), Sinks) ! {amount, I}, deal(Sinks, I + 1, N).

sink(Sum) -> receive {amount, Amount} -> sink(Sum + Amount); total -> Sum end.

bounded_buffer(N) ->
    Manager = self(),
    [spawn(fun() -> produce(Manager, First, N) end) || First <- lists:seq(0, ?PRODUCERS - 1)],
    Consumers = spawn_all(?PRODUCERS, fun(_) -> consume(Manager, 0) end),
    manage(N, queue:new(), 0, queue:new(), queue:new()),
    tell_all(Consumers, stop),
    sum_of_results(Consumers).

produce(_, Value, N) when Value >= N -> ok;
produce(Manager, Value, N) ->
    Manager ! {item, self(), Value},
    receive more -> produce(Manager, Value + ?PRODUCERS, N) end.

consume(Manager, Sum) ->
    Manager ! {free, self()},
    receive stop -> Sum; Value -> consume(Manager, Sum + Value) end.

manage(0, _, _, _, _) -> ok;
manage(Left, Buffer, Length, Free, Paused) ->
    receive
        {free, Consumer} -> deliver(Left, Buffer, Length, queue:in(Consumer, Free), Paused);
        {item, Producer, Value} -> deliver(Left, queue:in(Value, Buffer), Length + 1, Free, queue:in(Producer, Paused))
    end.

deliver(Left, Buffer, Length, Free, Paused) ->
    case Length =:= 0 orelse queue:is_empty(Free) of
        true -> resume(Left, Buffer, Length, Free, Paused);
        false ->
            {{value, Consumer}, StillFree} = queue:out(Free),
            {{value, Value}, Rest} = queue:out(Buffer),
            Consumer ! Value,
            resume(Left - 1, Rest, Length - 1, StillFree, Paused)
    end.

resume(Left, Buffer, Length, Free, Paused) ->
    case Length < ?BUFFER_SIZE andalso queue:out(Paused) of
        {{value, Producer}, StillPaused} -> Producer ! more, manage(Left, Buffer, Length, Free, StillPaused);
        _ -> manage(Left, Buffer, Length, Free, Paused)
    end.

sorted_list(N) ->
    {ok, List} = gen_server:start_link(?MODULE, [], []),
    Clients = spawn_all(?LIST_CLIENTS, fun(Id) -> use_list(List, 0, share(N, ?LIST_CLIENTS, Id), Id, 0) end),
    Found = sum_of_results(Clients),
    Checksum = gen_server:call(List, checksum),
    ok = gen_server:stop(List),
    Found + Checksum.

use_list(_, N, N, _, Found) -> Found;
use_list(List, I, N, Value, Found) when I rem 10 =:= 0 ->
    ok = gen_server:call(List, {add, next_random(Value)}),
    use_list(List, I + 1, N, next_random(Value), Found);
use_list(List, I, N, Value, Found) ->
    use_list(List, I + 1, N, Value, case gen_server:call(List, {contains, Value}) of true -> Found + 1; false -> Found end).

init(List) -> {ok, List}.
handle_cast(_, List) -> {noreply, List}.

handle_call({add, Value}, _, List) -> {reply, ok, insert(Value, List)};
handle_call({contains, Value}, _, List) -> {reply, ordsets:is_element(Value, List), List};
handle_call(checksum, _, List) -> {reply, lists:sum([Place * Value || {Place, Value} <- lists:enumerate(List)]), List}.

insert(Value, [First | Rest]) when First < Value -> [First | insert(Value, Rest)];
insert(Value, List) -> [Value | List].

%% A board lists the column of each queen, the last row's first.
n_queens(Size) ->
    Master = self(),
    Workers = spawn_all(?QUEEN_WORKERS, fun(_) -> place_queens(Master, Size) end),
    at(0, Workers) ! [],
    Solutions = hand_out(Workers, 1, 0, 0),
    tell_all(Workers, stop),
    Solutions.

hand_out(_, Done, Done, Solutions) -> Solutions;
hand_out(Workers, Given, Done, Solutions) ->
    receive
        Found when is_integer(Found) -> hand_out(Workers, Given, Done + 1, Solutions + Found);
        Board -> at(Given rem ?QUEEN_WORKERS, Workers) ! Board, hand_out(Workers, Given + 1, Done, Solutions)
    end.

place_queens(Master, Size) ->
    receive
        stop -> 0;
        Board when length(Board) < ?QUEEN_THRESHOLD ->
            [Master ! [Column | Board] || Column <- lists:seq(0, Size - 1), is_safe(Board, Column, 1)],
            Master ! 0,
            place_queens(Master, Size);
        Board -> Master ! count_solutions(Board, Size - length(Board), 0, Size, 0), place_queens(Master, Size)
    end.

is_safe([], _, _) -> true;
is_safe([Queen | _], Column, Rows) when Queen =:= Column; Queen - Column =:= Rows; Column - Queen =:= Rows -> false;
is_safe([_ | Board], Column, Rows) -> is_safe(Board, Column, Rows + 1).

count_solutions(_, 0, _, _, Count) -> Count + 1;
count_solutions(_, _, Size, Size, Count) -> Count;
count_solutions(Board, Left, Column, Size, Count) ->
    Found = case is_safe(Board, Column, 1) of
        true -> count_solutions([Column | Board], Left - 1, 0, Size, Count);
        false -> Count
    end,
    count_solutions(Board, Left, Column + 1, Size, Found).

trapezoid(N) ->
    Workers = spawn_all(?TRAPEZOID_WORKERS, fun(Worker) ->
        area(N * Worker div ?TRAPEZOID_WORKERS, N * (Worker + 1) div ?TRAPEZOID_WORKERS, 4 / N, 0.0)
    end),
    round(sum_of_results(Workers) * 1.0e6).

curve(X) when is_float(X) -> math:sin(X * X * X - 1) / (X + 1) * math:sqrt(1 + math:exp(math:sqrt(2 * X))).

area(End, End, _, Area) -> Area;
area(I, End, Width, Area) when is_float(Width), is_float(Area) ->
    area(I + 1, End, Width, Area + (curve(1 + I * Width) + curve(1 + (I + 1) * Width)) * Width / 2).

%% A block is a list of its rows.
shortest_paths(Nodes) ->
    Side = Nodes div ?BLOCKS,
    Grid = spawn_all(?BLOCKS * ?BLOCKS, fun(Id) ->
        {Row, Column, Offsets} = {Id div ?BLOCKS, Id rem ?BLOCKS, lists:seq(0, Side - 1)},
        Block = [[edge_length(Row * Side + I, Column * Side + J) || J <- Offsets] || I <- Offsets],
        receive {start, Blocks} -> step(Blocks, Row, Column, Side, 0, Block) end
    end),
    tell_all(Grid, {start, Grid}),
    sum_of_results(Grid).

edge_length(Node, Node) -> 0;
edge_length(From, To) -> 1 + next_random(next_random(From * 601 + To)) rem 1000.

step(_, _, _, Side, Node, Block) when Node =:= Side * ?BLOCKS -> lists:sum([lists:sum(Cells) || Cells <- Block]);
step(Blocks, Row, Column, Side, Node, Block) ->
    Nth = fun(List) -> lists:nth(Node rem Side + 1, List) end,
    Tell = fun(First, Stride, Edge) -> [at(First + I * Stride, Blocks) ! Edge || I <- lists:seq(0, ?BLOCKS - 1)] end,
    Row =:= Node div Side andalso Tell(Column, ?BLOCKS, {row, Node, Nth(Block)}),
    Column =:= Node div Side andalso Tell(Row * ?BLOCKS, 1, {column, Node, lists:map(Nth, Block)}),
    receive {column, Node, To} -> ok end,
    receive {row, Node, From} -> ok end,
    step(Blocks, Row, Column, Side, Node + 1, lists:zipwith(fun(Cells, First) -> relax(Cells, First, From) end, Block, To)).

relax([], _, []) -> [];
relax([Cell | Cells], First, [Second | From]) when First + Second < Cell -> [First + Second | relax(Cells, First, From)];
relax([Cell | Cells], First, [_ | From]) -> [Cell | relax(Cells, First, From)].
