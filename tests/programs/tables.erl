% One process reads an ETS table, and another keeps it out, for as long as the test wants.
-module(tables).
-export([main/0]).

main() ->
    Table = ets:new(stock, [public]),
    ets:insert(Table, [{Key, lists:seq(1, 1000)} || Key <- lists:seq(1, 500)]),
    spawn_opt(fun() -> look_up(Table) end, [{scheduler, 1}]),
    spawn_opt(fun() -> expire(Table) end, [{scheduler, 2}]),
    timer:sleep(infinity).

look_up(Table) ->
    ets:member(Table, 1),
    look_up(Table).

% It takes so long that the reader gives up yielding, even on a busy machine.
expire(Table) ->
    Checks = lists:duplicate(200, {'>', {length, '$1'}, 0}),
    ets:select_delete(Table, [{{'_', '$1'}, Checks, [false]}]),
    case is_wanted() of
        true -> expire(Table);
        false -> erlang:halt(0, [{flush, false}])
    end.

is_wanted() -> element(1, file:read_file_info("state0", [raw])) =:= ok.
