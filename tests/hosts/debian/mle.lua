-- An editor command that reverses the long words of a text and capitalizes the others.
mle.editor_register_cmd("transform", function(context)
  local text = ("a longer text"):gsub("%a+", function(word)
    if #word > 4 then return word:reverse() end
    return word:upper()
  end)
  mle.mark_insert_before(context.mark, text, #text)
end)
