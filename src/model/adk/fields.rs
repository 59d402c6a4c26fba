//! The names of the fields in ADK's events, as of ADK 2.17.
//!
//! A field that is missing here keeps its spelling, which ADK reads in either case.

/// Fields that hold more of ADK's fields: an object of them, or an array of such objects.
pub(super) const NESTING: &str = "\
    actions audio_metadata audio_transcription author_attribution cache_tokens_details \
    candidates candidates_tokens_details chosen_candidates citation_metadata citations \
    code_execution_result compacted_content compaction content document_metadata executable_code \
    file_data function_call function_response go_away grounding_chunks grounding_metadata \
    grounding_supports image image_metadata inline_data input_transcription \
    live_session_resumption_update logprobs_result maps media_resolution node_info \
    output_transcription page_span partial_args parts place_answer_sources prompt_tokens_details \
    publication_date rag_chunk render_ui_widgets retrieval_metadata retrieved_context \
    review_snippet review_snippets route search_entry_point segment source_flagging_uris \
    speech_metadata spreadsheet_metadata string_list_value tool_call tool_response \
    tool_use_prompt_tokens_details top_candidates usage_metadata video_metadata voice_activity \
    web words";

/// The other fields that have two spellings. What they hold is never renamed: it is a scalar,
/// users' data, or (as in `cache_metadata`) has one spelling.
pub(super) const PLAIN: &str = "\
    agent_state artifact_delta audio_offset avg_logprobs bool_value cache_creation_token_count \
    cache_metadata cached_content_token_count candidates_token_count chunk_id confidence_scores \
    content_layers custom_metadata display_name distance_meters document_name encoded_polyline \
    end_index end_of_agent end_offset end_page end_timestamp environment_id error_code \
    error_message file_id file_search_store file_uri finish_reason first_page flag_content_uri \
    google_maps_uri google_maps_widget_context_token google_search_dynamic_retrieval_score \
    grounding_chunk_indices image_search_queries image_uri interaction_id interaction_status \
    invocation_id isolation_scope json_path language_code last_consumed_client_message_index \
    last_page live_session_id log_probability log_probability_sum long_running_tool_ids media_id \
    media_processing message_as_output mime_type model_version new_handle null_value num_tokens \
    number_value numeric_value output_for page_number part_index part_metadata photo_uri \
    place_id prompt_token_count reference_type relative_publish_time_description \
    rendered_content rendered_parts requested_auth_configs requested_tool_confirmations \
    retrieval_queries review_id rewind_before_invocation_id sdk_blob service_tier \
    set_model_response sheet_index skip_summarization source_id source_uri speaker_label \
    start_index start_offset start_page start_timestamp state_delta string_value \
    thought_signature thoughts_token_count time_left token_count token_id tool_name tool_type \
    tool_use_prompt_token_count total_token_count traffic_type transfer_reason transfer_to_agent \
    turn_complete turn_complete_reason visible_cells voice_activity_type web_search_queries \
    will_continue";
